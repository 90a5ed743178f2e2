package nacos

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// An access token travels in URLs and so ends up in logs, and must work on every
// member. It is tokenPrefix, which names the format, and then in base64 and
// encrypted: its expiry in Unix seconds (8 bytes), and USER:PASSWORD.
const (
	tokenPrefix   = "roost1."
	tokenLifetime = 5 * time.Hour
)

func (f *Face) issue(ctx context.Context, pair string, expires time.Time) (string, error) {
	cipher, err := f.dir.Cipher(ctx)
	if err != nil {
		return "", err
	}
	plain := append(binary.BigEndian.AppendUint64(nil, uint64(expires.Unix())), pair...)
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(cipher.Seal(nil, nil, plain, []byte(tokenPrefix))), nil
}

// caller authenticates a request of either protocol. A token that is not from a
// login is taken as the other faces take it.
func (f *Face) caller(r *http.Request, token string) (*host.Caller, error) {
	if encoded, issued := strings.CutPrefix(token, tokenPrefix); issued {
		cipher, err := f.dir.Cipher(r.Context())
		if err != nil {
			return nil, err
		}
		sealed, _ := base64.RawURLEncoding.DecodeString(encoded) // a part of it does not open
		plain, err := cipher.Open(nil, nil, sealed, []byte(tokenPrefix))
		if err != nil || time.Now().Unix() >= int64(binary.BigEndian.Uint64(plain)) {
			return nil, web.Errorf(http.StatusForbidden, "the accessToken has expired, or is not from this ensemble: log in again")
		}
		token = string(plain[8:])
	}
	caller, err := f.site.Caller(r, token)
	if errors.Is(err, znode.ErrAuthRequired) || errors.Is(err, znode.ErrAuthFailed) {
		err = &web.Error{Status: http.StatusForbidden, Err: err} // the only refusal that these clients know
	}
	return caller, err
}

func (f *Face) login(w http.ResponseWriter, r *http.Request) error {
	form, err := readForm(r)
	if err != nil {
		return err
	}
	user := form.Get("username")
	if user == "" || strings.Contains(user, ":") || strings.HasPrefix(user, tokenPrefix) {
		return badRequest("username must not be empty, hold a colon or begin with %q", tokenPrefix)
	}
	pair := fmt.Sprint(user, ":", form.Get("password"))
	caller, err := f.caller(r, pair)
	if err != nil {
		return err
	}
	var answer struct {
		AccessToken string  `json:"accessToken"`
		TokenTTL    float64 `json:"tokenTtl"`
		GlobalAdmin bool    `json:"globalAdmin"`
		Username    string  `json:"username"`
	}
	answer.TokenTTL, answer.GlobalAdmin, answer.Username = tokenLifetime.Seconds(), caller.Admin, user
	if answer.AccessToken, err = f.issue(r.Context(), pair, time.Now().Add(tokenLifetime)); err != nil {
		return err
	}
	return writeJSON(w, &answer)
}
