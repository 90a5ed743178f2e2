package directory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/internal/nodename"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// The extensions of a record that the directory keeps.
const (
	extFace   = "face"
	extTags   = "tags"
	extWeight = "weightText" // the metadata value, where the number alone would not give it back
)

// Entry is an instance as of one version of its node. It must not be modified.
type Entry struct {
	*registry.Instance // its Service is the name of the service's node
	Provenance

	Name    string // of the service, as its clients spell it
	Tags    []string
	Path    string
	Stat    znode.Stat
	Changed time.Time // when it last changed, or was removed

	acl    []znode.ACL
	guards [][]znode.ACL // the lists that a reader must pass; nil if anyone may read it
}

// Provenance is what a face's registration leaves in the record.
type Provenance struct {
	Origin host.Class `json:"origin,omitempty"` // 0 for a ZooKeeper client
	From   netip.Addr `json:"from,omitzero"`
	Alias  string     `json:"alias,omitempty"`  // the id that its client gave, if another had that
	Shared bool       `json:"shared,omitempty"` // its lease may own other nodes
	// Revision is its client's own version of it, if the protocol has one.
	Revision int64   `json:"revision,omitempty"`
	Checks   []Check `json:"checks,omitempty"`
}

func decodeEntry(node *host.Node) (*Entry, error) {
	in, err := registry.DecodeNode(node.Path, node.Data)
	if err != nil {
		return nil, err
	}
	e := &Entry{
		Instance: in, Name: serviceName(in.Service), Path: node.Path, Stat: node.Stat,
		Changed: time.UnixMilli(node.Stat.Mtime), acl: node.ACL,
	}
	e.Provenance, e.Tags = Extension[Provenance](in, extFace), Extension[[]string](in, extTags)
	e.Checks = e.Checks[:min(len(e.Checks), MaxChecks)]
	for name, raw := range in.Extensions { // the tree holds these bytes already, and never changes them
		if i := bytes.LastIndex(node.Data, raw); i >= 0 {
			in.Extensions[name] = slices.Clip(node.Data[i : i+len(raw)])
		}
	}
	return e, nil
}

// serviceName reverses nodename.Escape. Curator escapes nothing, so a name that
// escaping would not have produced stays as it is.
func serviceName(node string) string {
	if strings.Contains(node, "%") {
		if name, err := url.PathUnescape(node); err == nil && nodename.Escape(name) == node {
			return name
		}
	}
	return node
}

// OwnID returns the id by which the instance's own client knows it.
func (e *Entry) OwnID() string { return cmp.Or(e.Alias, e.ID) }

// Lease returns the owner of the node: a lease, a session, or 0 if it is permanent.
func (e *Entry) Lease() host.LeaseID { return host.LeaseID(e.Stat.EphemeralOwner) }

func (e *Entry) visibleTo(caller *host.Caller) bool {
	for _, acl := range e.guards {
		if !caller.May(znode.PermRead, acl) {
			return false
		}
	}
	return true
}

// Extension decodes one of a record's extensions. Anyone may have written it, so
// one of another shape reads as absent.
func Extension[T any](in *registry.Instance, name string) T {
	var value, absent T
	if raw := in.Extensions[name]; raw != nil && json.Unmarshal(raw, &value) != nil {
		return absent
	}
	return value
}

// SetExtension stores a value that always marshals as one of a record's
// extensions. A face names its own after itself.
func SetExtension[T any](in *registry.Instance, name string, value T) {
	if in.Extensions == nil {
		in.Extensions = map[string]json.RawMessage{}
	}
	in.Extensions[name], _ = json.Marshal(value)
}

// SetMetadata gives in a client's metadata, of which zone and weight have fields
// of their own. Without a usable weight, it is 1.
func SetMetadata(in *registry.Instance, metadata map[string]string) {
	in.Metadata, in.Zone, in.Weight = maps.Clone(metadata), metadata["zone"], 1
	for _, key := range [...]string{"zone", "weight", "instance_status"} {
		delete(in.Metadata, key)
	}
	delete(in.Extensions, extWeight)
	if text, ok := metadata["weight"]; ok {
		if in.Weight = parseWeight(text); in.Weight == 1 || formatWeight(in.Weight) != text {
			SetExtension(in, extWeight, text)
		}
	}
}

// Metadata reverses SetMetadata, into a new map.
func Metadata(in *registry.Instance) map[string]string {
	metadata := make(map[string]string, len(in.Metadata)+2)
	if maps.Copy(metadata, in.Metadata); in.Zone != "" {
		metadata["zone"] = in.Zone
	}
	if text := Extension[*string](in, extWeight); text != nil && parseWeight(*text) == in.Weight {
		metadata["weight"] = *text
	} else if in.Weight != 1 {
		metadata["weight"] = formatWeight(in.Weight)
	}
	return metadata
}

func parseWeight(text string) float64 {
	if weight, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && weight >= 0 {
		return min(weight, registry.MaxWeight)
	}
	return 1
}

func formatWeight(weight float64) string { return strconv.FormatFloat(weight, 'f', -1, 64) }
