package consul

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/roost/roost/internal/face/consul/kv"
	"github.com/roost/roost/internal/face/web"
)

// maxListedBytes bounds the values in one answer. Past it, the answer is 413.
const maxListedBytes = 64 << 20

var rawType = []string{"text/plain"}

var errNoKey = badRequest("the key is missing")

func (c *call) getKeys() error {
	q := kv.Query{Key: c.r.PathValue("key"), Prefix: c.Has("recurse") || c.Has("keys")}
	q.Folders = c.Has("keys") && c.Get("separator") == "/"
	if q.Key == "" && !q.Prefix {
		return errNoKey
	}
	var answer *kv.Answer
	err := c.block(func(ctx context.Context, index int64) (err error) {
		answer, err = c.store.Wait(ctx, c.caller, q, index)
		return err
	})
	if err == nil && answer == nil {
		answer, err = c.store.Read(c.caller, q)
	}
	if err != nil {
		return err
	}
	pairs := answer.Pairs
	switch c.setIndex(answer.Index); {
	case c.Has("keys") && (len(pairs) > 0 || q.Key == ""):
		return c.reply(keyNames(pairs, q.Key, c.Get("separator")))
	case len(pairs) == 0:
		c.w.WriteHeader(http.StatusNotFound)
		return nil
	case c.Has("raw") && !q.Prefix:
		return c.send(rawType, pairs[0].Value)
	}
	size := 0
	for i := range pairs {
		size += len(pairs[i].Value)
	}
	if size > maxListedBytes {
		return web.Errorf(http.StatusRequestEntityTooLarge, "the values are over the limit of %d bytes, so ask for a longer prefix", maxListedBytes)
	}
	return c.replyJSON(answer.JSON())
}

// keyNames cuts each key after the first separator that follows prefix.
func keyNames(pairs []kv.Pair, prefix, separator string) []string {
	names := make([]string, len(pairs))
	for i := range pairs {
		names[i] = pairs[i].Key
		if before, _, found := strings.Cut(names[i][len(prefix):], separator); found && separator != "" {
			names[i] = prefix + before + separator
		}
	}
	return slices.Compact(names)
}

// condition returns the request's cas, having checked that it has at most one of names.
func (c *call) condition(names ...string) (*int64, error) {
	if given := slices.DeleteFunc(names, func(name string) bool { return !c.Has(name) }); len(given) > 1 {
		return nil, badRequest("%s exclude each other", strings.Join(given, " and "))
	}
	if !c.Has("cas") {
		return nil, nil
	}
	index, err := c.zxid("cas")
	return &index, err
}

func (c *call) putKey() (err error) {
	p := kv.Put{Key: c.r.PathValue("key"), Acquire: c.Get("acquire"), Release: c.Get("release")}
	if p.CAS, err = c.condition("cas", "acquire", "release"); err != nil {
		return err
	}
	if p.Key == "" {
		return errNoKey
	}
	if (c.Has("acquire") || c.Has("release")) && p.Acquire+p.Release == "" {
		return badRequest("acquire and release need a session id")
	}
	if p.Flags, err = c.number("flags"); err != nil {
		return err
	}
	if p.Value, err = web.Body(c.r, kv.MaxValue); err != nil {
		return err
	}
	return c.replyDone(c.store.Put(c.ctx, c.caller, p))
}

func (c *call) deleteKeys() error {
	key := c.r.PathValue("key")
	cas, err := c.condition("cas", "recurse")
	if err != nil {
		return err
	}
	switch recurse, err := c.flag("recurse"); {
	case err != nil:
		return err
	case recurse:
		return c.replyDone(true, c.store.DeleteTree(c.ctx, c.caller, key))
	case key == "":
		return errNoKey
	}
	return c.replyDone(c.store.Delete(c.ctx, c.caller, key, cas))
}

func (c *call) replyDone(done bool, err error) error {
	if err != nil {
		return err
	}
	return c.reply(done)
}
