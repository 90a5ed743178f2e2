package console

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/aclspec"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// get reads a node without copying its data.
func (s *console) get(c *call, path string) (n host.Node, err error) {
	if err := znode.CheckPath(path); err != nil {
		return n, err
	}
	if s.host.Read(c.caller, func(v host.View) { n, err = v.Get(path) }); err != nil {
		return n, fmt.Errorf("%s: %w", path, err)
	}
	return n, nil
}

// maxSorted bounds the children that are listed by name, which takes a look at each
// while writes wait. More are listed oldest first, unless there is a filter.
const maxSorted = 10_000

// maxListings bounds the pages of names that are remembered. Past it, all are forgotten.
const maxListings = 64

// listings remembers pages of names, since choosing one looks at every child. They
// are the same for all who may read the parent.
type listings struct {
	mu    sync.Mutex
	pages map[listingKey]listing
}

type listingKey struct {
	path  string
	query host.PageQuery
}

type listing struct {
	host.Page
	pzxid int64
}

func (l *listings) page(v host.View, parent *host.Node, query host.PageQuery) (host.Page, error) {
	key := listingKey{parent.Path, query}
	l.mu.Lock()
	known, ok := l.pages[key]
	l.mu.Unlock()
	if ok && known.pzxid == parent.Stat.Pzxid {
		return known.Page, nil
	}
	fresh, err := v.Page(parent.Path, query)
	if err == nil && parent.Stat.NumChildren > pageRows {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.pages == nil || len(l.pages) >= maxListings {
			l.pages = map[listingKey]listing{}
		}
		l.pages[key] = listing{fresh, parent.Stat.Pzxid}
	}
	return fresh, err
}

// child has only its name if it is Protected, which is what listing its parent tells.
type child struct {
	Name      string `json:"name"`
	Protected bool   `json:"protected,omitempty"`
	Ephemeral bool   `json:"ephemeral,omitempty"`
	Children  int32  `json:"children"`
	Bytes     int32  `json:"bytes"`
	Version   int32  `json:"version"`
	Modified  int64  `json:"modified"`
}

type children struct {
	Rows    []child `json:"rows"`
	Matches int     `json:"matches"`
	More    bool    `json:"more"`
	ByAge   bool    `json:"byAge,omitempty"`
}

func (s *console) children(c *call) (children, error) {
	return s.childrenOf(c, cmp.Or(c.query.Get("path"), "/"))
}

func (s *console) childrenOf(c *call, path string) (answer children, err error) {
	answer.Rows = []child{}
	if err := znode.CheckPath(path); err != nil {
		return answer, err
	}
	s.host.Read(c.caller, func(v host.View) {
		var parent host.Node
		if parent, err = v.Get(path); err != nil {
			return
		}
		query := host.PageQuery{After: c.query.Get("after"), Contains: c.query.Get("filter"), Limit: pageRows}
		query.ByAge = parent.Stat.NumChildren > maxSorted && query.Contains == ""
		var names host.Page
		names, err = s.listings.page(v, &parent, query)
		answer.Matches, answer.More, answer.ByAge = names.Matches, names.More, query.ByAge
		for _, name := range names.Names {
			n, denied := v.Get(znode.Join(path, name))
			answer.Rows = append(answer.Rows, child{
				name, denied != nil, n.Stat.EphemeralOwner != 0, n.Stat.NumChildren, n.Stat.DataLength, n.Stat.Version, n.Stat.Mtime,
			})
		}
	})
	if err != nil {
		return answer, fmt.Errorf("%s: %w", path, err)
	}
	return answer, nil
}

// revision is the state of a node on which the user decided to change it.
type revision struct {
	Version int32 `json:"version"`
	Mzxid   id    `json:"mzxid"`
}

// unchanged fails unless the node at path is still at r. The write checks the version
// again, but that alone would pass a node that was deleted and made anew.
func (s *console) unchanged(c *call, path string, r revision) error {
	if err := s.host.Sync(c.ctx); err != nil {
		return err
	}
	now, err := s.get(c, path)
	if err == nil && (now.Stat.Version != r.Version || id(now.Stat.Mzxid) != r.Mzxid) {
		return fmt.Errorf("%w: someone else has changed %s, which is now at version %d", znode.ErrBadVersion, path, now.Stat.Version)
	}
	return err
}

type node struct {
	revision
	Data     []byte   `json:"data"`
	ACL      []string `json:"acl"`
	Czxid    id       `json:"czxid"`
	Pzxid    id       `json:"pzxid"`
	Created  int64    `json:"created"`
	Modified int64    `json:"modified"`
	Cversion int32    `json:"cversion"`
	Aversion int32    `json:"aversion"`
	Children int32    `json:"children"`
	Owner    id       `json:"owner,omitzero"`
	Lease    string   `json:"lease,omitempty"` // the owner's class, if it is a lease
	Document bool     `json:"document"`        // it is edited where its history is kept
}

func (s *console) node(c *call) (node, error) {
	n, err := s.get(c, cmp.Or(c.query.Get("path"), "/"))
	if err == nil {
		err = c.tag(&n.Stat)
	}
	if err != nil {
		return node{}, err
	}
	stat := &n.Stat
	answer := node{
		revision: revision{stat.Version, id(stat.Mzxid)}, Data: n.Data, Czxid: id(stat.Czxid), Pzxid: id(stat.Pzxid), Created: stat.Ctime,
		Modified: stat.Mtime, Cversion: stat.Cversion, Aversion: stat.Aversion, Children: stat.NumChildren, Owner: id(stat.EphemeralOwner),
		Document: s.isDocument(c, &n),
	}
	if lease, ok := s.host.Lease(host.LeaseID(stat.EphemeralOwner)); ok {
		answer.Lease = lease.Class.String()
	}
	acl, _, err := c.tree.ACL(c.ctx, n.Path) // n's own has the password hashes
	for _, entry := range acl {
		answer.ACL = append(answer.ACL, aclspec.Format(entry))
	}
	return answer, err
}

type newNode struct {
	Parent, Name string
	Data         []byte
	Mode         znode.Mode
	ACL          string // an entry a line; with none it is the parent's, so a node is never more open than that by mistake
}

type created struct {
	Path string `json:"path"`
}

func (s *console) createNode(c *call, in newNode) (created, error) {
	if in.Name == "" || strings.Contains(in.Name, "/") {
		return created{}, fmt.Errorf("%w: a node's name cannot be empty or hold a slash", znode.ErrInvalidPath)
	}
	options := client.CreateOptions{Mode: in.Mode}
	for line := range strings.Lines(in.ACL) {
		if line = strings.TrimSpace(line); line != "" {
			entry, err := aclspec.Parse(line)
			if err != nil {
				return created{}, fmt.Errorf("%w: %w", znode.ErrInvalidACL, err)
			}
			options.ACL = append(options.ACL, entry)
		}
	}
	if options.ACL == nil {
		parent, err := s.get(c, in.Parent)
		if err != nil {
			return created{}, err
		}
		options.ACL = parent.ACL
	}
	path, err := c.tree.Create(c.ctx, znode.Join(in.Parent, in.Name), in.Data, options)
	return created{path}, err
}

type nodeChange struct {
	revision
	Path string
	Data []byte
}

func (s *console) setNode(c *call, in nodeChange) (done, error) {
	err := s.unchanged(c, in.Path, in.revision)
	if err == nil {
		_, err = c.tree.Set(c.ctx, in.Path, in.Data, in.Version)
	}
	return done{}, err
}

func (s *console) deleteNode(c *call, in nodeChange) (done, error) {
	if err := s.unchanged(c, in.Path, in.revision); err != nil {
		return done{}, err
	}
	return done{}, c.tree.Delete(c.ctx, in.Path, in.Version)
}
