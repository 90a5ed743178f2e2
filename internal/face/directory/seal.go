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

// A check is stored in its instance's record, which ZooKeeper clients can read and
// write, and the leader acts on it with all rights. Left plain, a probe's headers
// would give secrets away, and a forger could send the leader to any address, have it
// renew another's lease, or have it delete a node. So a seal encrypts the probe, and
// binds it, the lease and DeregisterAfter to the node.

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

// errand is what the seal of an HTTP or TCP check holds.
type errand struct {
	Probe
	Kind Kind
	From netip.Addr
}

type sealer struct{ cipher.AEAD }

var errBrokenSeal = errors.New("these servers did not store this check here; register the instance again")

// loadSealer fails with znode.ErrNoNode until something has been sealed.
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

// terms are what a check's seal vouches for, beside what it holds.
func (c *Check) terms(path string) []byte {
	return fmt.Appendf(nil, "%s\x00%s\x00%d\x00%d", path, c.Kind, c.DeregisterAfter, c.Lease)
}

// isInert reports whether c asks nothing of the leader that its record's writer could not do.
func (c *Check) isInert() bool { return c.Kind == TTL && c.Lease == 0 && c.DeregisterAfter == 0 }

// seal keeps the seal that c has if that fits, so that the record stays the same.
func (d *Directory) seal(ctx context.Context, path string, c *Check, content []byte) error {
	if c.isInert() {
		c.Sealed = nil
		return nil
	}
	if held, err := d.unseal(path, c); err == nil && bytes.Equal(held, content) {
		return nil
	}
	s, err := d.Cipher(ctx)
	if err == nil {
		c.Sealed = s.Seal(nil, nil, content, c.terms(path))
	}
	return err
}

func (d *Directory) unseal(path string, c *Check) ([]byte, error) {
	if s, err := d.loadSealer(); err == nil {
		if content, err := s.Open(nil, nil, c.Sealed, c.terms(path)); err == nil {
			return content, nil
		}
	}
	return nil, errBrokenSeal
}

// vouched returns c, without its Lease and DeregisterAfter unless these servers set them.
func (d *Directory) vouched(path string, c Check) Check {
	if !c.isInert() {
		if _, err := d.unseal(path, &c); err != nil {
			c.Lease, c.DeregisterAfter = 0, 0
		}
	}
	return c
}

func (d *Directory) errandOf(path string, c *Check) (job errand, _ error) {
	content, err := d.unseal(path, c)
	if err != nil || json.Unmarshal(content, &job) != nil {
		return job, errBrokenSeal
	}
	return job, nil
}
