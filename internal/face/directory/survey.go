package directory

import (
	"context"
	"maps"
	"slices"

	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
	"github.com/roost/roost/znode"
)

// Root returns the path of the node that holds the catalog's services.
func (c Catalog) Root() string { return c.root }

// Catalogs returns those that have an instance, whoever may read it: the default
// one, and then the groups by root.
func (d *Directory) Catalogs(ctx context.Context) (all []Catalog, _ error) {
	for _, c := range [...]*cache{d.services, d.groups} {
		if err := c.catchUp(ctx); err != nil {
			return nil, err
		}
		c.mu.RLock()
		for _, root := range slices.Sorted(maps.Keys(c.shelves)) {
			all = append(all, Catalog{d, c, root})
		}
		c.mu.RUnlock()
	}
	return all, nil
}

// ServiceAt returns the service whose node is at path, and its catalog. It is empty if
// caller sees no instance there.
func (d *Directory) ServiceAt(ctx context.Context, caller *host.Caller, path string) (Catalog, *Service, error) {
	root, node := znode.Split(path)
	c := Catalog{d, d.groups, root}
	if root == registry.DefaultRoot {
		c = d.Default()
	}
	service, err := c.Service(ctx, caller, serviceName(node))
	return c, service, err
}

// Unreadable returns the nodes of all catalogs that are in an instance's place but
// hold no record: the first limit by path, of those that caller may see.
func (d *Directory) Unreadable(ctx context.Context, caller *host.Caller, limit int) (nodes []host.Node, _ error) {
	var paths []string
	for _, c := range [...]*cache{d.services, d.groups} {
		if err := c.catchUp(ctx); err != nil {
			return nil, err
		}
		c.mu.RLock()
		paths = slices.AppendSeq(paths, maps.Keys(c.unreadable))
		c.mu.RUnlock()
	}
	slices.Sort(paths)
	for i := 0; i < len(paths) && len(nodes) < limit; i++ {
		d.host.Read(caller, func(v host.View) {
			service, root := parents(paths[i])
			_, rootErr := v.Get(root)
			_, serviceErr := v.Get(service)
			if node, err := v.Get(paths[i]); err == nil && serviceErr == nil && rootErr == nil {
				nodes = append(nodes, node)
			}
		})
	}
	return nodes, nil
}
