package directory

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// A probe is stored in its instance's record, which ZooKeeper clients can read and
// write. Left plain, its headers would give secrets away, and a forged source
// address would send the leader anywhere. So it is encrypted, and bound to its node.

// keyPath holds the key. No client but the super user can make a node there. An
// unreadable node would fail every walk of the tree, so the node is readable and
// empty, and the key is the password hash in its ACL, which only the super user is shown.
const (
	keyPath = "/zookeeper/config/checks-key"
	keyUser = "key:"
)

func newKeyACL() []znode.ACL {
	key := make([]byte, 32)
	rand.Read(key)
	return []znode.ACL{
		{Perms: znode.PermRead, Scheme: znode.SchemeWorld, ID: "anyone"},
		{Scheme: znode.SchemeDigest, ID: keyUser + hex.EncodeToString(key)},
	}
}

// errand is what a seal holds.
type errand struct {
	Probe
	Kind Kind
	From netip.Addr
}

type sealer struct{ cipher.AEAD }

var errBrokenSeal = errors.New("these servers did not store this check here; register the instance again")

// loadSealer fails with znode.ErrNoNode until the first probe has been registered.
func (d *Directory) loadSealer() (*sealer, error) {
	if s := d.sealer.Load(); s != nil {
		return s, nil
	}
	acl, _, err := d.host.Tree(host.System()).ACL(d.host.Context(), keyPath)
	if err != nil {
		return nil, err
	}
	key, _ := hex.DecodeString(strings.TrimPrefix(acl[len(acl)-1].ID, keyUser)) // a damaged one has the wrong size
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keyPath, err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err == nil {
		d.sealer.Store(&sealer{aead})
	}
	return d.sealer.Load(), err
}

// Cipher returns what encrypts for this ensemble alone, and makes its key at the
// first call. It chooses its own nonces. A face gives it additional data that is no path.
func (d *Directory) Cipher(ctx context.Context) (cipher.AEAD, error) {
	s, err := d.loadSealer()
	if errors.Is(err, znode.ErrNoNode) {
		_, err = d.host.Tree(host.System()).Create(ctx, keyPath, []byte{}, client.CreateOptions{ACL: newKeyACL()})
		if err == nil || errors.Is(err, znode.ErrNodeExists) {
			s, err = d.loadSealer()
		}
	}
	return s, err
}

// seal returns old if that already holds the errand, so that the record stays the same.
func (d *Directory) seal(ctx context.Context, path string, job errand, old []byte) ([]byte, error) {
	s, err := d.Cipher(ctx)
	if err != nil {
		return nil, err
	}
	plain, _ := json.Marshal(job) // plain fields cannot fail
	if held, err := s.Open(nil, nil, old, []byte(path)); err == nil && bytes.Equal(held, plain) {
		return old, nil
	}
	return s.Seal(nil, nil, plain, []byte(path)), nil
}

func (d *Directory) unseal(path string, sealed []byte) (job errand, _ error) {
	s, err := d.loadSealer()
	if err != nil {
		return job, errBrokenSeal
	}
	plain, err := s.Open(nil, nil, sealed, []byte(path))
	if err != nil || json.Unmarshal(plain, &job) != nil {
		return job, errBrokenSeal
	}
	return job, nil
}
