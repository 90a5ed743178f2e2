package interop

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/certs/certstest"
	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

// subject makes a certificate's name of parts in this order, each a set of attributes.
func subject(t *testing.T, parts ...pkix.RelativeDistinguishedNameSET) func(*x509.Certificate) {
	raw, err := asn1.Marshal(pkix.RDNSequence(parts))
	require.NoError(t, err)
	return func(cert *x509.Certificate) { cert.RawSubject = raw }
}

func TestJavaClientAndTheCommandSpeakTLS(t *testing.T) {
	t.Parallel()
	part := func(tag int, value string, oid ...int) pkix.RelativeDistinguishedNameSET {
		return pkix.RelativeDistinguishedNameSET{{Type: oid, Value: asn1.RawValue{Tag: tag, Bytes: []byte(value)}}}
	}
	x520 := func(n int, value string) pkix.RelativeDistinguishedNameSET {
		return part(asn1.TagUTF8String, value, 2, 5, 4, n)
	}
	harness.Each(t, func(t *testing.T, program launch.Program) {
		if zk, ok := program.(launch.ZooKeeper); ok {
			zk.Classpath += ":/usr/share/java/netty-codec.jar" // Debian's jar leaves it out
			program = zk
		}
		ca := certstest.New(t)
		ports, err := launch.ReservePorts(1)
		require.NoError(t, err)
		t.Cleanup(ports.Release)
		port, ann := strconv.Itoa(ports.First), ca.Issue("ann")
		harness.Start(t, launch.Options{Program: program, Config: map[string]string{
			"secureClientPort": port, "secureClientPortAddress": "127.0.0.1", "X509AuthenticationProvider.superUser": "CN=root",
			"serverCnxnFactory":     "org.apache.zookeeper.server.NettyServerCnxnFactory",
			"ssl.keyStore.location": ca.Issue("server", certstest.ForLoopback), "ssl.trustStore.location": ca.File,
			"ssl.protocol": "TLSv1.3", "ssl.enabledProtocols": "TLSv1.2,TLSv1.3",
			"ssl.ciphersuites": "TLS_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
		}})

		output := runJava(t, []string{"netty-codec", "netty-resolver"}, "testdata/java/Tls.java", "127.0.0.1:"+port, ca.File,
			certstest.New(t).Issue("ann"), ca.Issue("root"), ann,
			ca.Issue("", subject(t, x520(3, "first"), x520(6, "GB"), x520(8, "st"), x520(7, "l"), x520(9, "street"), x520(10, "o"), x520(11, "1"), x520(11, "2"))),
			ca.Issue("", subject(t, x520(3, `  #Zoë 鳥, a=b+c <"d">;\/#  `))),
			ca.Issue("", subject(t, part(asn1.TagIA5String, "org", 0, 9, 2342, 19200300, 100, 1, 25),
				append(x520(3, "a"), part(asn1.TagUTF8String, "u", 0, 9, 2342, 19200300, 100, 1, 1)...),
				part(asn1.TagPrintableString, "7", 2, 5, 4, 5), part(asn1.TagIA5String, "a@b", 1, 2, 840, 113549, 1, 9, 1))),
			ca.Issue("", subject(t, part(asn1.TagT61String, "Zo\xeb", 2, 5, 4, 3), part(asn1.TagBMPString, "\x00o", 2, 5, 4, 10), part(asn1.TagNumericString, "1", 2, 5, 4, 11))),
		)

		if program.Name() == "zookeeper" {
			// Java 17 takes the two oldest kinds of string for UTF-8, which can give two people one name.
			output = strings.Replace(output, "O=\\00o,CN=Zo\ufffd", "O=o,CN=Zoë", 1)
		}
		require.Equal(t, `x509:CN=ann
x509:OU=2,OU=1,O=o,STREET=street,L=l,ST=st,C=GB,CN=first
x509:CN=\ \ \#Zoë 鳥\, a\=b\+c \<\"d\"\>\;\\/\#\ \ `+`
x509:1.2.840.113549.1.9.1=#1603614062,2.5.4.5=#130137,CN=a+UID=u,DC=org
x509:OU=#120131,O=o,CN=Zoë
its owner reads: 100000 bytes
another reads: NOAUTH
the super user reads: 100000 bytes
a stranger reads: CONNECTIONLOSS
a watch says: NodeDeleted
`, output)

		roost := func(args ...string) string {
			args = append(args, "--server", "127.0.0.1:"+port, "--tls-ca", ca.File, "--tls-cert", ann, "--connect-timeout", "1m")
			return harness.Run(t, exec.CommandContext(harness.Context(t), harness.Roost(t).Path, args...))
		}
		require.Equal(t, "5\n6\n7\n8\nzookeeper\n", roost("ls", "/"))
		require.Contains(t, roost("status"), "standalone")
	})
}

func TestJavasKeyStoresAreRefusedWithTheWayToConvertThem(t *testing.T) {
	t.Parallel()
	keytool, err := exec.LookPath("keytool")
	harness.Need(t, err)
	for _, format := range []string{"JKS", "PKCS12"} {
		dir := t.TempDir()
		store := filepath.Join(dir, "store")
		harness.Run(t, exec.CommandContext(harness.Context(t), keytool, "-J-XX:TieredStopAtLevel=1", "-genkeypair", "-keyalg", "EC", "-dname", "CN=zk",
			"-storetype", format, "-keystore", store, "-storepass", "secret", "-keypass", "secret"))

		output, err := harness.Output(exec.CommandContext(harness.Context(t), harness.Roost(t).Path, "serve", "--data-dir", dir,
			"--set", "secureClientPort=0", "--set", "secureClientPortAddress=127.0.0.1", "--set", "ssl.clientAuth=none", "--set", "ssl.keyStore.location="+store))

		require.Error(t, err)
		require.Contains(t, output, store+" is in the "+format+" format, and roost reads only PEM. Convert it with: ")
	}
}
