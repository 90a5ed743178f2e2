package sasl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const jaasFile = `/* Shared with the clients;
   see the runbook. */
Client {
    com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab="${user.home}/zk.keytab";
};
Server {
    org.apache.zookeeper.server.auth.DigestLoginModule REQUIRED // the usual one
    username="admin" password="not a user"
    user_super="super_secret"
    user_kafka-1.eu = plain
    "user_a@b" = "x;}\"\\\101\t\q//y"
    user_zoë="päss$"
    // user_gone="old"
    ;
    org.apache.kafka.common.security.plain.PlainLoginModule optional user_empty="";
};
QuorumServer { org.apache.zookeeper.server.auth.DigestLoginModule required user_peer="p"; };`

func TestJAASGivesTheUsersOfOneSection(t *testing.T) {
	for _, text := range []string{jaasFile, strings.ReplaceAll(jaasFile, "\n", " \r\n\r\n")} {
		users, err := ParseJAAS(text, "Server")
		require.NoError(t, err)
		require.Equal(t, map[string]string{
			"super": "super_secret", "kafka-1.eu": "plain", "a@b": "x;}\"\\A\tq//y", "zoë": "päss$", "empty": "",
		}, users)
	}
	users, err := ParseJAAS(jaasFile, "QuorumServer")
	require.NoError(t, err)
	require.Equal(t, map[string]string{"peer": "p"}, users)
}

func TestJAASWithoutTheSectionHasNoUsers(t *testing.T) {
	for _, text := range []string{"", "\n// nothing", "Server {};", `Client { M required user_a="b"; };`} {
		users, err := ParseJAAS(text, "Server")
		require.NoError(t, err)
		require.Nil(t, users)
	}
}

func TestJAASErrorsGiveTheLineAndNoPassword(t *testing.T) {
	for text, want := range map[string]string{
		"Server {\n com.sun.security.auth.module.Krb5LoginModule required;\n};": "line 2: Kerberos is not supported",
		"Server {\n M required\n user_a=\"hunter2\"\n};":                        "line 4: expected another option, or ;",
		"Server {\n M required\n user_a=\"x\";\n user_b=\"hunter2\";\n};":       "line 4: expected required",
		"Server {\n M required\n user_a=\"hunter2;\n};":                         "line 3: expected a value",
		"Server {\n M required\n user_a=“hunter2”;\n};":                         "line 3: expected a value in straight",
		"Server {\n M required\n user_a='hunter2';\n};":                         "line 3: expected a value",
		"Server {\n M required\n user_a=my hunter2;\n};":                        "line 3: expected =",
		"Server {\n M required\n user_a=\"${hunter2}\";\n};":                    "line 3: Java would replace",
		"Server {\n M required\n user_a=\"hunter2\xe4\";\n};":                   "line 3: the name or password is not UTF-8",
		"Server {\n M required\n user_=\"hunter2\";\n};":                        "line 3: user_ has no name",
		"Server {\n M required user_a=\"hunter2\";\n}\n\n":                      "line 3: expected ; after }",
		"Server {};\n# hunter2":                                                 "line 2: a comment starts with //",
		"Server {};\nServer {};":                                                "line 2: there is a second Server",
		"Server {};\n/* hunter2":                                                "line 2: expected a section's name",
	} {
		users, err := ParseJAAS(text, "Server")
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hunter2")
		require.Nil(t, users)
	}
}

func FuzzJAASEndsInUsersOrALine(f *testing.F) {
	f.Add(jaasFile)
	f.Fuzz(func(t *testing.T, text string) {
		users, err := ParseJAAS(text, "Server")
		if err != nil {
			require.Regexp(t, `^line [1-9]\d*: `, err.Error())
			require.Nil(t, users)
		}
		require.NotContains(t, users, "")
	})
}
