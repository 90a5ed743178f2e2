package zoocfg

import (
	"cmp"
	"crypto/sha1" //nolint:gosec // Only for the size of a digest.
	"encoding/base64"
	"slices"
	"strings"

	"github.com/roost/roost/internal/sasl"
	"github.com/roost/roost/internal/textfile"
	"github.com/roost/roost/znode"
)

func (l *loader) authentication() {
	l.superDigest()
	for _, e := range l.withPrefix("superUser") {
		if e.key != "superUser" && !strings.HasPrefix(e.key, "superUser.") {
			continue
		}
		if name := l.text(e.key); name != "" {
			l.cfg.SuperUsers = append(l.cfg.SuperUsers, name)
		}
	}
	// ZooKeeper skips the checks for exactly "yes". A server that is protected
	// today by skipACL=true must not lose that by moving here.
	if e := l.entries["skipACL"]; e != nil && (e.value == "yes" || e.value == "no") {
		l.cfg.SkipACL = l.text(e.key) == "yes"
	}
	l.saslUsers()
	l.requiredSchemes()
	l.providers()
}

func (l *loader) superDigest() {
	key := "DigestAuthenticationProvider.superDigest"
	digest, path := l.text(key), l.path(key+"File", "")
	if path != "" {
		if key += "File"; digest != "" {
			l.fail(l.entries[key], "superDigest is set too: remove one")
		}
		var err error
		if digest, err = textfile.ReadLine(path); err != nil {
			l.fail(l.entries[key], "%w", err)
		}
	}
	_, hash, _ := strings.Cut(digest, ":")
	if sum, err := base64.StdEncoding.DecodeString(hash); digest != "" && (err != nil || len(sum) != sha1.Size) {
		l.fail(l.entries[key], "the value is not USER:HASH, where HASH comes from: printf %%s USER:PASSWORD | openssl sha1 -binary | base64")
	}
	l.cfg.SuperDigest = digest
}

func (l *loader) saslUsers() {
	path := l.path("java.security.auth.login.config", l.from.JAASFile)
	if path == "" {
		return
	}
	section := cmp.Or(l.text("sasl.serverconfig"), "Server")
	text, err := textfile.Read(path)
	if err != nil {
		l.failf("reading the JAAS file: %w", err)
		return
	}
	if l.cfg.SASLUsers, err = sasl.ParseJAAS(text, section); err != nil {
		l.failf("%s: %w", path, err)
		return
	}
	if len(l.cfg.SASLUsers) == 0 {
		l.log.Warn("SASL is off: the JAAS file has no user_NAME option in this section", "file", path, "section", section)
	}
	if _, listed := l.cfg.SASLUsers["super"]; listed {
		if password := l.secret("SASLAuthenticationProvider.superPassword"); password != "" {
			l.cfg.SASLUsers["super"] = password
		}
	}
}

func (l *loader) requiredSchemes() {
	const enabled, schemes = "enforce.auth.enabled", "enforce.auth.schemes"
	switch {
	case l.boolean("sessionRequireClientSASLAuth", false):
		l.cfg.RequireAuth = []string{znode.SchemeSASL}
	case l.boolean(enabled, false):
		if l.cfg.RequireAuth = l.list(schemes); len(l.cfg.RequireAuth) == 0 {
			l.fail(l.entries[enabled], "set %s too, to one or more of digest, sasl, x509 and ip", schemes)
		}
	}
}

func (l *loader) providers() {
	for _, e := range l.withPrefix("authProvider.") {
		class := l.text(e.key)
		switch strings.TrimPrefix(class, "org.apache.zookeeper.server.auth.") {
		case "", "DigestAuthenticationProvider", "IPAuthenticationProvider":
		case "X509AuthenticationProvider":
			l.cfg.X509ACLs = true
		case "SASLAuthenticationProvider":
			if l.cfg.SASLUsers == nil {
				l.cfg.SASLUsers = map[string]string{} // ACLs may name sasl ids, though nobody can prove one
			}
		default:
			l.fail(e, "roost cannot load %q: it has only the SASL, X509, digest and IP providers", class)
		}
	}
}

// unsupported says what roost lacks, if the entry asks for a protection that it
// cannot give. Letter case is ignored: the wish is just as clear.
func unsupported(e *entry) string {
	key, value := strings.ToLower(e.key), strings.ToLower(e.value)
	is := func(keys ...string) bool { return slices.Contains(keys, key) }
	under := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	switch {
	case value == "":
	case is("digestauthenticationprovider.enabled") && value != "true":
		return "roost cannot turn the digest scheme off"
	case is("digestauthenticationprovider.digestalg") && !slices.Contains([]string{"sha", "sha1", "sha-1"}, value):
		return "roost's digest scheme has only SHA-1"
	case value == "false": // the rest only ever turn something on
	case is("portunification", "client.portunification"):
		return "roost keeps TLS and plain connections on separate ports"
	case is("quorum.auth.enablesasl", "quorum.auth.learnerrequiresasl", "quorum.auth.serverrequiresasl"):
		return "roost's members authenticate with peerSecretFile instead of SASL"
	case is("security.auth_to_local", "requirekerberosconfig") || under("kerberos.", "java.security.krb5.", "quorum.auth.kerberos."):
		return "roost has no Kerberos"
	case is("oraclepath") || under("group.", "weight."):
		return "roost has only majority quorums"
	case is("audit.enable"):
		return "roost has no audit log"
	case is("fips-mode"):
		return "roost has no FIPS mode"
	}
	return ""
}

// hints help with ignored keys that were probably meant to do something.
var hints = map[string]string{
	"requireClientAuthScheme":      " (ZooKeeper ignores it too; use sessionRequireClientSASLAuth=true)",
	"ssl.keyStore.location":        " (without secureClientPort or --https, clients are not served over TLS)",
	"ssl.quorum.keyStore.location": " (without sslQuorum=true, members do not use TLS)",
	"skipACL":                      " (as in ZooKeeper, only the value yes turns it on)",
}

// leftovers deals with the keys that nothing has read.
func (l *loader) leftovers() {
	for _, e := range l.unused() {
		if why := unsupported(e); why != "" {
			l.fail(e, "%s, and ignoring this key would weaken security", why)
		}
		if strings.HasPrefix(e.key, "-D") {
			l.fail(e, "write a JVM option without its -D")
		}
		// Ignored, a slip such as clientportaddress would open the server to all.
		if i := slices.IndexFunc(l.asked, func(known string) bool { return strings.EqualFold(known, e.key) }); i >= 0 {
			l.fail(e, "keys are case-sensitive: write %s", l.asked[i])
		}
	}
}
