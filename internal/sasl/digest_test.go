package sasl

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// What real clients answered to a challenge with the nonce NONCE: OpenJDK 17,
// pure-sasl (kazoo) and Cyrus SASL (the C client).
var recorded = []struct{ client, user, password, token, reply string }{
	{"java", "alice", "secret", `charset=utf-8,username="alice",realm="zk-sasl-md5",nonce="NONCE",nc=00000001,cnonce="LlgLr++g1q6tQEeviPAg4LedO9VpX3p3lNf9oRgc",digest-uri="zookeeper/zk-sasl-md5",maxbuf=65536,response=e2bf4b394525b4cccdc80af781778d99,qop=auth,authzid="alice"`, ""},
	{"java", "zoë", "päss", `charset=utf-8,username="zoë",realm="zk-sasl-md5",nonce="NONCE",nc=00000001,cnonce="TLQN0q2E8KddXIlDeMZ1OSdgRP08CTbVeoNCCcVG",digest-uri="zookeeper/zk-sasl-md5",maxbuf=65536,response=300f56ee1eccf08f64cb71b36af37dd2,qop=auth,authzid="zoë"`, ""},
	{"java", "zoë", "密码", `charset=utf-8,username="zoë",realm="zk-sasl-md5",nonce="NONCE",nc=00000001,cnonce="1bqkMpWiU/SSD2rpw+rrw4KVXUKkuIbYmbVn6ysq",digest-uri="zookeeper/zk-sasl-md5",maxbuf=65536,response=f9f3c6ddf0adbeb3917781ccfba3b09d,qop=auth,authzid="zoë"`, ""},
	{"java", `a"b\c,d`, "x", `charset=utf-8,username="a\"b\\c,d",realm="zk-sasl-md5",nonce="NONCE",nc=00000001,cnonce="oDr257yeL3FZo/aXvMpBQATeGLu5YxS/iQh//Mle",digest-uri="zookeeper/zk-sasl-md5",maxbuf=65536,response=739ca67201a2bb7a4211cc8ecf11727a,qop=auth,authzid="a\"b\\c,d"`, ""},
	{"kazoo", "alice", "secret", `qop=auth,realm="zk-sasl-md5",username="alice",nonce="NONCE",cnonce="45770967139241503",nc=00000001,digest-uri="zookeeper/zk-sasl-md5",response=7ed292fc723662d4868f458a2500987f`, "rspauth=c9c4daba35b7f105df401fa925adaa1b"},
	{"kazoo", "zoë", "päss", `qop=auth,realm="zk-sasl-md5",username="zoë",nonce="NONCE",cnonce="669570550671036",nc=00000001,digest-uri="zookeeper/zk-sasl-md5",response=5bbd81e3b6a733928b121a1be7b2df4a`, "rspauth=4e98686516f81caf3d78de965ddad23e"},
	{"c", "alice", "secret", `username="alice",realm="zk-sasl-md5",nonce="NONCE",cnonce="JDhZlUp+L1pG5VvIl24itsjj8hOdmUxBPECaUzb7FBM=",nc=00000001,qop=auth,digest-uri="zookeeper/zk-sasl-md5",response=0f5e856ec433ccb478e9f52a6be61d4a`, ""},
	{"c", "zoë", "päss", `username="zoë",realm="zk-sasl-md5",nonce="NONCE",cnonce="D4fTGYGVlVvD9LMQy8fJ/poorr2xACV8N9h+j/p+5Ys=",nc=00000001,qop=auth,digest-uri="zookeeper/zk-sasl-md5",response=5968b6ba0577ecc75475bf58f495f804`, ""},
}

func challenged(user, password string) *Exchange {
	return &Exchange{users: map[string]string{user: password}, nonce: "NONCE"}
}

func TestRealClientsPassWithTheRightPasswordOnly(t *testing.T) {
	for _, r := range recorded {
		t.Run(r.client+" "+r.user+" "+r.password, func(t *testing.T) {
			reply, user, err := challenged(r.user, r.password).Step([]byte(r.token))
			require.NoError(t, err)
			require.Equal(t, r.user, user)
			require.Regexp(t, `^rspauth=[0-9a-f]{32}$`, string(reply))
			if r.reply != "" {
				require.Equal(t, r.reply, string(reply))
			}

			reply, user, err = challenged(r.user, r.password+"!").Step([]byte(r.token))
			require.ErrorContains(t, err, "wrong password")
			require.Empty(t, user)
			require.Nil(t, reply)
		})
	}
}

func TestEveryChallengeHasANewNonce(t *testing.T) {
	layout := regexp.MustCompile(`^realm="zk-sasl-md5",nonce="(\w{26,})",charset=utf-8,algorithm=md5-sess$`)
	seen := map[string]bool{}
	for _, first := range [][]byte{nil, {}, []byte(recorded[0].token)} {
		e := NewExchange(map[string]string{"alice": "secret"})
		challenge, user, err := e.Step(first)
		require.NoError(t, err)
		require.Empty(t, user)
		require.Regexp(t, layout, string(challenge))
		require.False(t, seen[string(challenge)])
		seen[string(challenge)] = true

		_, _, err = e.Step([]byte(recorded[0].token))
		require.ErrorContains(t, err, "another challenge", "a replay")
	}
}

// signed returns a response with a correct proof, after one directive is changed.
func signed(name, value, password string) []byte {
	r := response{"username": "alice", "realm": realm, "nonce": "NONCE", "cnonce": "C", "nc": "00000001", "digest-uri": digestURI, name: value}
	r["response"] = r.proof(r["username"]+":"+r["realm"]+":"+password, "AUTHENTICATE")
	var token string
	for name, value := range r {
		token += name + ` = "` + value + `" , `
	}
	return []byte(token)
}

func TestACorrectProofIsNotEnough(t *testing.T) {
	_, user, err := challenged("alice", "secret").Step(signed("authzid", "alice", "secret"))
	require.NoError(t, err)
	require.Equal(t, "alice", user)

	for want, token := range map[string][]byte{
		`may not act as "super"`: signed("authzid", "super", "secret"),
		`may not act as ""`:      signed("authzid", "", "secret"),
		`"nobody" is unknown`:    signed("username", "nobody", ""),
		"another challenge":      signed("nc", "00000002", "secret"),
		"digest-uri":             signed("digest-uri", "imap/zk-sasl-md5", "secret"),
		"realm":                  signed("realm", "other", "secret"),
		"qop":                    signed("qop", "auth-conf", "secret"),
		"cnonce":                 signed("cnonce", "", "secret"),
		`"username" twice`:       signed("USERNAME", "super", "secret"),
		"longer than 4096":       signed("pad", strings.Repeat("x", 4096), "secret"),
		"not DIGEST-MD5":         []byte("\x00alice\x00secret"),
		"lacks a username":       nil,
	} {
		_, user, err := challenged("alice", "secret").Step(token)
		require.ErrorContains(t, err, want)
		require.Empty(t, user)
	}
}

func TestAnExchangeAllowsOneAttempt(t *testing.T) {
	for _, first := range []string{"secret", "guess"} {
		e := challenged("alice", "secret")
		_, _, _ = e.Step(signed("qop", "auth", first))
		_, user, err := e.Step(signed("qop", "auth", "secret"))
		require.ErrorContains(t, err, "already over")
		require.Empty(t, user)
	}
}

func FuzzNoTokenPassesWithoutThePassword(f *testing.F) {
	for _, r := range recorded {
		f.Add([]byte(r.token))
	}
	f.Fuzz(func(t *testing.T, token []byte) {
		_, user, err := challenged("alice", "in no seed").Step(token)
		require.Error(t, err)
		require.Empty(t, user)
		require.NotContains(t, err.Error(), "\n")
	})
}
