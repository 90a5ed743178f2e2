// Package sasl is the server's side of SASL DIGEST-MD5 (RFC 2831) as ZooKeeper
// uses it, and the reader of the JAAS file that lists the users.
//
//	client   an empty token
//	server   realm, nonce, charset, algorithm
//	client   username, cnonce, response, ...
//	server   rspauth, which proves that it knows the password too
//
// It only authenticates: nothing that follows is signed or encrypted.
package sasl

import (
	"cmp"
	"crypto/md5" //nolint:gosec // The mechanism is defined on MD5.
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	realm     = "zk-sasl-md5"
	digestURI = "zookeeper/" + realm

	// maxResponseBytes is the RFC's limit. A longer response fails unread.
	maxResponseBytes = 4096
)

// Exchange is one connection's attempt to authenticate.
type Exchange struct {
	users map[string]string
	nonce string // empty until the challenge is sent
	over  bool
}

// NewExchange starts an attempt. users maps names to passwords, and is only read.
func NewExchange(users map[string]string) *Exchange { return &Exchange{users: users} }

// Step answers the client's next token, and keeps no reference to it. user is
// not empty once the client has proved who it is. After that, or after an
// error, every step fails. Errors are safe to log.
func (e *Exchange) Step(token []byte) (reply []byte, user string, err error) {
	switch {
	case e.over:
		return nil, "", errors.New("the SASL exchange is already over")
	case e.nonce == "":
		// A first token that is not empty tries to reuse an earlier nonce, and
		// the RFC lets a server answer that with a new challenge.
		e.nonce = rand.Text()
		return fmt.Appendf(nil, `realm="%s",nonce="%s",charset=utf-8,algorithm=md5-sess`, realm, e.nonce), "", nil
	}
	e.over = true
	r, err := parseResponse(token)
	if err != nil {
		return nil, "", err
	}
	if err := r.answers(e.nonce); err != nil {
		return nil, "", err
	}
	user = r["username"]
	password, known := e.users[user]
	// The RFC hashes text as ISO 8859-1 where it can, and so do Java and Cyrus.
	// pure-sasl always hashes UTF-8.
	for _, secret := range []string{
		latin1(user) + ":" + r["realm"] + ":" + latin1(password),
		user + ":" + r["realm"] + ":" + password,
	} {
		if subtle.ConstantTimeCompare([]byte(r.proof(secret, "AUTHENTICATE")), []byte(r["response"])) == 1 && known {
			return []byte("rspauth=" + r.proof(secret, "")), user, nil
		}
	}
	return nil, "", fmt.Errorf("SASL user %.64q is unknown or gave the wrong password", user)
}

// response holds a client's directives, unquoted, by their lower-case names.
type response map[string]string

var (
	directive  = regexp.MustCompile(`(?s)^([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s",]*))\s*(?:,|$)`)
	quotedPair = regexp.MustCompile(`(?s)\\(.)`)
)

func parseResponse(token []byte) (response, error) {
	if len(token) > maxResponseBytes {
		return nil, fmt.Errorf("the SASL response is longer than %d bytes", maxResponseBytes)
	}
	r := response{}
	for rest := string(token); ; {
		if rest = strings.TrimLeft(rest, ", \t\r\n"); rest == "" {
			return r, nil
		}
		m := directive.FindStringSubmatch(rest)
		if m == nil {
			return nil, errors.New("the SASL response is not DIGEST-MD5, the only mechanism here")
		}
		name := strings.ToLower(m[1])
		if _, repeated := r[name]; repeated {
			return nil, fmt.Errorf("the SASL response has %.32q twice", name)
		}
		r[name] = quotedPair.ReplaceAllString(m[2], "$1") + m[3]
		rest = rest[len(m[0]):]
	}
}

// answers checks everything but the password.
func (r response) answers(nonce string) error {
	authzid, hasAuthzid := r["authzid"]
	switch {
	case r["username"] == "" || r["cnonce"] == "":
		return errors.New("the SASL response lacks a username or a cnonce")
	case r["nonce"] != nonce || r["nc"] != "00000001":
		return errors.New("the SASL response answers another challenge")
	case r["realm"] != realm:
		return fmt.Errorf("the SASL realm is %.64q, not %s", r["realm"], realm)
	case !strings.EqualFold(r["digest-uri"], digestURI):
		return fmt.Errorf("the SASL digest-uri is %.64q, not %s", r["digest-uri"], digestURI)
	case cmp.Or(r["qop"], "auth") != "auth":
		return fmt.Errorf("the SASL qop is %.32q, but only auth is offered", r["qop"])
	case hasAuthzid && authzid != r["username"]:
		return fmt.Errorf("SASL user %.64q may not act as %.64q", r["username"], authzid)
	}
	return nil
}

// proof is the RFC's response-value for the secret "user:realm:password".
func (r response) proof(secret, method string) string {
	a1 := string(sum(secret)) + ":" + r["nonce"] + ":" + r["cnonce"]
	if authzid, ok := r["authzid"]; ok {
		a1 += ":" + authzid
	}
	a2 := method + ":" + r["digest-uri"]
	return hex.EncodeToString(sum(strings.Join([]string{
		hex.EncodeToString(sum(a1)), r["nonce"], r["nc"], r["cnonce"], "auth", hex.EncodeToString(sum(a2)),
	}, ":")))
}

func sum(text string) []byte {
	digest := md5.Sum([]byte(text)) //nolint:gosec // As above.
	return digest[:]
}

// latin1 returns text in ISO 8859-1, or unchanged if it does not fit.
func latin1(text string) string {
	var b []byte
	for _, r := range text {
		if r > 0xff {
			return text
		}
		b = append(b, byte(r))
	}
	return string(b)
}
