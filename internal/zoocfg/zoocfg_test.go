package zoocfg

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/textfile"
	"github.com/roost/roost/server"
)

type files map[string]string

// load runs Load in a new working directory that holds the files, with zoo.cfg
// as the File if it is among them.
func load(t *testing.T, from Sources, present files) (cfg server.Config, log string, err error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range present {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
		if name == "zoo.cfg" {
			from.File = name
		}
	}
	var logged strings.Builder
	settings, err := Load(from, slog.New(slog.NewTextHandler(&logged, nil)))
	return settings.Config, logged.String(), err
}

func mustLoad(t *testing.T, from Sources, present files) (cfg server.Config, log string) {
	t.Helper()
	cfg, log, err := load(t, from, present)
	require.NoError(t, err)
	return cfg, log
}

func ignoredKeys(log string) (keys []string) {
	for _, match := range regexp.MustCompile(`no effect.* key=(\S+)`).FindAllStringSubmatch(log, -1) {
		keys = append(keys, match[1])
	}
	return keys
}

const (
	threeServers = "server.1=zk1:2888:3888\nserver.2=zk2:2888:3888;2182\nserver.3=zk3:2888:3888:observer\n"
	superDigest  = "super:D/InIHSb7yEEbrWz8b9l71RjZJU="
	peerSecret   = "0123456789abcdef0123456789abcdef"
)

var everything = files{
	"zoo.cfg": `# every key that has an effect
tickTime = 2000
maxSessionTimeout: 90000
dataDir=data
dataLogDir log
clientPort=2182
maxClientCnxns=0
maxCnxns=500
maxWatchBytes=4096
peerListenAddress=:2999
jute.maxbuffer=0x9fffff
znode.container.checkIntervalMs=100
znode.container.maxPerMinute=7
znode.container.maxNeverUsedIntervalMs=5000
zookeeper.extendedTypesEnabled=False
enforceQuota=true
readonlymode.enabled=true
4lw.commands.whitelist=stat, ruok, \
    mntr
zookeeper.DigestAuthenticationProvider.superDigest=` + superDigest + `
superUser=root
superUser.2=ops
skipACL=yes
authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider
java.security.auth.login.config=jaas.conf
sasl.serverconfig=Zk
SASLAuthenticationProvider.superPassword=${kept} # whole
enforce.auth.enabled=true
enforce.auth.schemes=sasl,digest
reconfigEnabled=true
standaloneEnabled=false
quorumListenOnAllIPs=true
electionTimeout=1500
peerSecretFile=secret
peerType=participant
dynamicConfigFile=zoo.cfg.dynamic.100000000
`,
	"zoo.cfg.dynamic.100000000": threeServers + "version=100000000\n",
	"jaas.conf":                 "Zk {\n M required\n user_super=\"old\"\n user_bob=\"b\";\n};\n",
	"secret":                    peerSecret + "\n",
	"data/myid":                 "2\n",
}

func TestEveryKeyTakesEffectHoweverTheFilesWereSaved(t *testing.T) {
	want := server.Config{
		DataDir: "data", LogDir: "log", Listen: "0.0.0.0:2182",
		MinSessionTimeout: 4 * time.Second, MaxSessionTimeout: 90 * time.Second,
		MaxRequestBytes: 0x9fffff, MaxConnections: 500, MaxWatchBytes: 4096,
		ReapInterval: 100 * time.Millisecond, MaxReapsPerMinute: 7, ReapUnusedAfter: 5 * time.Second,
		DisableTTL: true, EnforceQuota: true, ReadOnly: true, FourLetterWords: []string{"stat", "ruok", "mntr", "isro"},
		SuperDigest: superDigest, SuperUsers: []string{"root", "ops"}, SkipACL: true,
		SASLUsers: map[string]string{"super": "${kept} # whole", "bob": "b"}, RequireAuth: []string{"sasl", "digest"},
		Members: []string{
			"server.1=zk1:2888:3888:participant", "server.2=zk2:2888:3888:participant;0.0.0.0:2182", "server.3=zk3:2888:3888:observer",
		},
		ID: 2, Reconfig: true, ReconfigToOne: true, PeerListen: ":2999", ListenOnAllIPs: true, ElectionTimeout: 1500 * time.Millisecond, PeerSecret: []byte(peerSecret),
	}
	for name, resave := range map[string]func(string) string{
		"clean":           func(s string) string { return s },
		"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
		"CR":              strings.NewReplacer("\n", "\r").Replace,
		"byte order mark": func(s string) string { return "\ufeff" + s },
		"no last newline": strings.TrimSpace,
		"stray space": func(s string) string {
			return "\n " + strings.NewReplacer("\\\n", "\\\n", "\n", " \t\n\n  ").Replace(s)
		},
	} {
		t.Run(name, func(t *testing.T) {
			resaved := files{}
			for name, text := range everything {
				resaved[name] = resave(text)
			}
			cfg, log := mustLoad(t, Sources{}, resaved)
			require.Equal(t, want, cfg)
			require.Empty(t, log)
		})
	}
}

func TestDefaultsAreZooKeepersOnlyWithAFile(t *testing.T) {
	cfg, _ := mustLoad(t, Sources{}, nil)
	require.Equal(t, server.Config{DataDir: "roost-data"}, cfg)

	cfg, _ = mustLoad(t, Sources{}, files{"zoo.cfg": "# caf\xe9\ndataDir=d\nminSessionTimeout=-1\n"})
	require.Equal(t, server.Config{
		DataDir: "d", MinSessionTimeout: 6 * time.Second, MaxSessionTimeout: time.Minute,
		MaxConnectionsPerAddress: 60, FourLetterWords: []string{},
	}, cfg)
}

func TestFlagsOverrideSetWhichOverridesTheFile(t *testing.T) {
	cfg, log := mustLoad(t, Sources{
		Set:    []string{"zookeeper.tickTime=100", "dataDir=other", "4lw.commands.whitelist=a,b", "sasl.serverconfig="},
		Listen: ":1", DataDir: "flag", ID: "7", Members: []string{"7=a:1"},
		PeerSecretFile: "s", JAASFile: "j", ElectionTimeout: time.Second,
	}, files{
		"zoo.cfg": "tickTime=2000\nclientPort=2181\npeerSecretFile=gone\njava.security.auth.login.config=gone\nsasl.serverconfig=Zk\nelectionTimeout=5\n" + threeServers,
		"s":       peerSecret, "j": `Server { M required user_a="b"; };`, "flag/myid": "1",
	})
	require.Equal(t, server.Config{
		DataDir: "flag", Listen: ":1", MinSessionTimeout: 200 * time.Millisecond, MaxSessionTimeout: 2 * time.Second,
		MaxConnectionsPerAddress: 60, FourLetterWords: []string{"a", "b"}, SASLUsers: map[string]string{"a": "b"},
		ID: 7, Members: []string{"server.7=a:1:1:participant"}, PeerSecret: []byte(peerSecret), ElectionTimeout: time.Second,
	}, cfg)
	require.Empty(t, log)
}

func TestKeysWithoutEffectAreLoggedOnceWithoutTheirValues(t *testing.T) {
	cfg, log := mustLoad(t, Sources{Set: []string{"initLimit=9"}}, files{"zoo.cfg": `dataDir=d
initLimit=5
initLimit=6
zookeeper.forceSync=no
admin.commandURL=/commands
metricsProvider.password=hunter2
sslQuorum=false
quorum.auth.enableSasl=false
DigestAuthenticationProvider.digestAlg=SHA1
skipACL=true
requireClientAuthScheme=sasl
`})
	require.Equal(t, []string{
		"DigestAuthenticationProvider.digestAlg", "admin.commandURL", "forceSync", "initLimit",
		"metricsProvider.password", "quorum.auth.enableSasl", "requireClientAuthScheme", "skipACL",
	}, ignoredKeys(log))
	require.NotContains(t, log, "hunter2")
	require.Contains(t, log, "use sessionRequireClientSASLAuth")
	require.False(t, cfg.SkipACL)
}

func TestAProtectionThatRoostLacksIsRefusedByName(t *testing.T) {
	for _, line := range []string{
		"portUnification=true", "client.portUnification=true",
		"quorum.auth.enableSasl=true", "quorum.auth.serverRequireSasl=true", "quorum.auth.learnerRequireSasl=true",
		"quorum.auth.kerberos.servicePrincipal=zk/_HOST", "kerberos.removeHostFromPrincipal=true", "java.security.krb5.conf=k",
		"authProvider.1=com.example.Ldap",
		"DigestAuthenticationProvider.digestAlg=SHA-256", "DigestAuthenticationProvider.enabled=false",
		"group.1=1:2:3", "weight.1=1", "oraclePath=o", "audit.enable=true", "fips-mode=true",
	} {
		key, _, _ := strings.Cut(line, "=")
		for source, try := range map[string]struct {
			set  []string
			text string
		}{"zoo.cfg": {nil, "zookeeper." + line}, "--set": {[]string{line}, ""}} {
			_, _, err := load(t, Sources{Set: try.set}, files{"zoo.cfg": "dataDir=d\n" + try.text})
			require.ErrorContains(t, err, source+": "+key+": roost")
			require.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestKazoosHarnessFilesMakeAnEnsembleWithoutSASL(t *testing.T) {
	cfg, log := mustLoad(t, Sources{JAASFile: "jaas.conf"}, files{"jaas.conf": "", "d/myid": "2", "zoo.cfg": `
dataDir=d
clientPort=20010
authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider

server.2=localhost:20012:20011:participant
server.1=localhost:20002:20001:participant
peerType=observer
`})
	require.Equal(t, []string{"server.1=localhost:20002:20001:participant", "server.2=localhost:20012:20011:participant"}, cfg.Members)
	require.Equal(t, "0.0.0.0:20010", cfg.Listen)
	require.Equal(t, map[string]string{}, cfg.SASLUsers)
	require.Contains(t, log, "SASL is off")
	require.Contains(t, log, "peerType disagrees")
}

func TestOneServerLineRunsAloneUnlessToldOtherwise(t *testing.T) {
	const one = "dataDir=d\nserver.4=localhost:2888:3888;2199\n"
	cfg, _ := mustLoad(t, Sources{}, files{"zoo.cfg": one})
	require.Empty(t, cfg.Members)
	require.Equal(t, "0.0.0.0:2199", cfg.Listen)
	require.EqualValues(t, 4, cfg.ID)

	cfg, _ = mustLoad(t, Sources{}, files{"zoo.cfg": one + "standaloneEnabled=false", "d/myid": "4"})
	require.Len(t, cfg.Members, 1)

	cfg, _ = mustLoad(t, Sources{}, files{"zoo.cfg": "dataDir=d", "d/myid": "replace this text with an id"})
	require.Zero(t, cfg.ID)
}

func TestWhereClientsConnect(t *testing.T) {
	for text, want := range map[string]string{
		"":                "",
		"clientPort=2181": "0.0.0.0:2181",
		"clientPort=2181\nclientPortAddress=10.0.0.1":                   "10.0.0.1:2181",
		"clientPort=2181\nclientPortAddress=::1":                        "[::1]:2181",
		"clientPort=2181\nclientPortAddress=[::1]":                      "[::1]:2181",
		"clientPort=2181\nserver.1=a:1:2;10.0.0.1:2181\nserver.2=b:1:2": "10.0.0.1:2181",
	} {
		cfg, _ := mustLoad(t, Sources{}, files{"zoo.cfg": "dataDir=d\n" + text, "d/myid": "1"})
		require.Equal(t, want, cfg.Listen, text)
	}
}

func TestAMistakeNamesItsCause(t *testing.T) {
	beside := files{
		"one/myid": "1", "two/myid": "2", "nine/myid": "9", "bad/myid": "one", "short": "hunter2", "wide": "a\x00b\x00",
		"krb.conf": "Server {\n com.sun.security.auth.module.Krb5LoginModule required;\n};",
		"dynamic":  threeServers, "groups": threeServers + "group.1=1:2", "mixed": threeServers + "tickTime=5",
	}
	for text, want := range map[string]string{ //nolint:gosec // The passwords are there to be kept out of the messages.
		"dataDir=":                                                      "zoo.cfg has no dataDir",
		`dataDir="/var/zk"`:                                             "dataDir: the quotes",
		"dataDir=/var/zk # here":                                        "dataDir: a comment cannot follow",
		"dataDir=${HOME}/zk":                                            "dataDir: variables and ~ are not expanded",
		`dataDir=C:\temp`:                                               "dataDir: the path has a tab",
		`dataDir=C:\roost`:                                              "dataDir: the value has a control character",
		`dataDir=C:\users`:                                              "a backslash is written",
		"dataDir=caf\xe9":                                               "dataDir: the value is not UTF-8",
		"\u200benforceQuota=true":                                       `the key "\u200benforceQuota"`,
		"zookeeper.dataDir=other":                                       `"dataDir" has two values`,
		"clientPort=70000":                                              `clientPort: "70000" is not a whole number from 0 to 65535`,
		"tickTime=2s":                                                   `tickTime: "2s" is not a whole number`,
		"minSessionTimeout=70000":                                       "is above maxSessionTimeout (1m0s)",
		"clientPortAddress=zk1":                                         "clientPortAddress: it needs a clientPort",
		"sessionRequireClientSASLAuth=yes":                              "neither true nor false",
		"sessionRequireClientSaslAuth=true":                             "write sessionRequireClientSASLAuth",
		"clientportaddress=127.0.0.1":                                   "write clientPortAddress",
		"enforce.auth.enabled=true":                                     "set enforce.auth.schemes too",
		"-Dzookeeper.enforce.auth.enabled=true":                         "without its -D",
		"electionTimeout=2":                                             "2ms is too short",
		"peerListenAddress=2888":                                        "is not HOST:PORT",
		"peerType=voter":                                                "neither participant nor observer",
		"peerSecretFile=short":                                          "at least 16 characters",
		"peerSecretFile=wide":                                           "UTF-16",
		"peerSecretFile=gone":                                           "openssl rand",
		"java.security.auth.login.config=nil":                           "reading the JAAS file",
		"java.security.auth.login.config=krb.conf":                      "krb.conf: line 2: Kerberos",
		"DigestAuthenticationProvider.superDigest=super:hunter2":        "is not USER:HASH",
		threeServers:                                                    "myid is missing",
		threeServers + "dataDir=bad":                                    `"one" is not a server id`,
		threeServers + "dataDir=nine":                                   "there is no server.9",
		threeServers + "dataDir=two\nclientPort=2181":                   "but server.2 says 0.0.0.0:2182",
		threeServers + "dataDir=one\nserver.2=zk1:2888:3888":            "both have the address",
		threeServers + "dataDir=one\nserver.2=":                         "it needs a host",
		threeServers + "dataDir=one\ndynamicConfigFile=dynamic":         "this line belongs in dynamic",
		"dataDir=one\ndynamicConfigFile=groups":                         "groups: group.1: roost has only majority quorums",
		"dataDir=one\ndynamicConfigFile=mixed":                          "mixed: tickTime: a dynamic file holds only",
		"dataDir=one\ndynamicConfigFile=gone":                           "dynamicConfigFile: open gone",
		"#" + strings.Repeat("x", textfile.MaxBytes):                    "larger than 1 MiB",
		"clientPort=x\nsecureClientPort=2281\nreconfigEnabled=probably": "true nor false\nzoo.cfg: clientPort: \"x\" is not a whole number from 0 to 65535\nTLS needs ssl.keyStore",
	} {
		beside["zoo.cfg"] = "dataDir=d\n" + text
		_, _, err := load(t, Sources{}, beside)
		require.ErrorContains(t, err, want, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
	for want, from := range map[string]Sources{
		"is not KEY=VALUE":  {Set: []string{"tickTime"}},
		`"password ..." is`: {Set: []string{"password hunter2"}},
		"is not HOST:PORT":  {Listen: "2181"},
		"--id: \"x\"":       {ID: "x"},
		"--id says 2":       {ID: "2", Members: []string{"1=a:1"}},
		"or give --id N":    {Members: []string{"1=a:1"}},
		"--member: member":  {ID: "1", Members: []string{"a:1"}},
		"open nowhere.cfg":  {File: "nowhere.cfg"},
	} {
		_, _, err := load(t, from, nil)
		require.ErrorContains(t, err, want)
	}
}

func FuzzAFileGivesSettingsOrAReason(f *testing.F) {
	f.Add(everything["zoo.cfg"])
	f.Add("dataDir=d\nclientPort=2182\n" + threeServers)
	f.Fuzz(func(t *testing.T, text string) {
		// The flags keep the file from naming others, which could be anywhere.
		cfg, _, err := load(t, Sources{
			Set: []string{"dynamicConfigFile="}, DataDir: "d", JAASFile: "j", PeerSecretFile: "s",
		}, files{"zoo.cfg": text, "d/myid": "2", "j": "", "s": peerSecret})
		if err != nil {
			require.Zero(t, cfg)
			return
		}
		require.Positive(t, cfg.MinSessionTimeout)
		require.LessOrEqual(t, cfg.MinSessionTimeout, cfg.MaxSessionTimeout)
		require.NotNil(t, cfg.FourLetterWords)
		if len(cfg.Members) > 0 {
			require.Contains(t, strings.Join(cfg.Members, ","), "server.2=")
		}
	})
}
