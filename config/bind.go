package config

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Bind returns the settings as a T, which is usually a struct.
//
// A field takes the key of its name, whatever the case, dashes and underscores, so
// MaxSize takes max-size. Keys that no field takes are ignored. Tags adjust that:
//
//	URL     string        `config:"db.url,required"`
//	Timeout time.Duration `default:"5s"`
//	Cache   *Cache        `config:"-"`
//
// Fields may be strings, booleans, numbers, durations and encoding.TextUnmarshalers,
// and structs, pointers, slices and string-keyed maps of those. A slice takes a list
// or text with commas. For all but a string, an empty value is the same as none.
//
// If *T has a method Validate() error, Bind calls it last.
func Bind[T any](v *Values) (T, error) {
	var value, none T
	var all []candidate
	for key := range v.All() {
		all = append(all, candidate{v.byKey[key], key, keyPart.FindAllString(key, -1)})
	}
	if err := bind(reflect.ValueOf(&value).Elem(), "", all); err != nil {
		return none, err
	}
	if validator, ok := any(&value).(interface{ Validate() error }); ok {
		if err := validator.Validate(); err != nil {
			return none, fmt.Errorf("the settings are not valid: %w", err)
		}
	}
	return value, nil
}

// keyPart matches a name between dots, or anything in brackets.
var keyPart = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)

// candidate is a setting at or below the value being bound.
type candidate struct {
	setting
	key  string
	rest []string // the parts of key below that value
}

func (c *candidate) failf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %s", c.origin, c.key, fmt.Sprintf(format, args...))
}

func (c candidate) descend() candidate {
	c.rest = c.rest[1:]
	return c
}

// strongest decides between spellings of one key, such as max-size and maxSize.
func strongest(from []candidate, eligible func(*candidate) bool) (best *candidate) {
	for i := range from {
		if c := &from[i]; eligible(c) && (best == nil || c.rank > best.rank) {
			best = c
		}
	}
	return best
}

func isLeaf(c *candidate) bool { return len(c.rest) == 0 }

func isBlank(c candidate) bool { return isLeaf(&c) && strings.TrimSpace(c.text) == "" }

func isScalar(t reflect.Type) bool {
	switch kind := t.Kind(); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return true
	case kind == reflect.Pointer:
		return isScalar(t.Elem())
	default:
		return kind != reflect.Struct && kind != reflect.Slice && kind != reflect.Map
	}
}

func bind(v reflect.Value, key string, from []candidate) error {
	leaf := strongest(from, isLeaf)
	switch {
	case len(from) == 0 && v.Kind() != reflect.Struct:
		return nil
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return bind(v.Elem(), key, from)
	case isScalar(v.Type()) && leaf != nil:
		if err := setScalar(v, leaf.text); err != nil {
			return leaf.failf("%v", err)
		}
		return nil
	case isScalar(v.Type()) && len(from) > 0:
		return from[0].failf("%s must be a single value", key)
	case isScalar(v.Type()):
		return nil
	case v.Kind() == reflect.Slice:
		return bindSlice(v, key, from)
	case leaf != nil && !isBlank(*leaf) && !slices.ContainsFunc(from, func(c candidate) bool { return !isLeaf(&c) }):
		return leaf.failf("it must hold keys, not a single value")
	case v.Kind() == reflect.Map:
		return bindMap(v, key, from)
	}
	return bindStruct(v, key, from)
}

var separators = strings.NewReplacer("-", "", "_", "")

func bindStruct(v reflect.Value, key string, from []candidate) (errs error) {
	for field, value := range v.Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("config"), ",")
		if field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct && !isScalar(field.Type) {
			errs = errors.Join(errs, bindStruct(value, key, from))
			continue
		}
		if !field.IsExported() || name == "-" {
			continue
		}
		name = cmp.Or(name, strings.ToLower(field.Name))
		own := from
		for _, part := range keyPart.FindAllString(separators.Replace(name), -1) {
			own = below(own, part)
		}
		if leaf := strongest(own, isLeaf); leaf != nil && isBlank(*leaf) && field.Type.Kind() != reflect.String && field.Type.Kind() != reflect.Slice {
			own = slices.DeleteFunc(own, func(c candidate) bool { return isLeaf(&c) })
		}
		name = childKey(key, name)
		if text, ok := field.Tag.Lookup("default"); ok && len(own) == 0 {
			own = []candidate{{setting: setting{text: text, origin: "the default"}, key: name}}
		}
		if option == "required" && !slices.ContainsFunc(own, func(c candidate) bool { return !isBlank(c) }) {
			errs = errors.Join(errs, fmt.Errorf("%s is required, but is not set", name))
		} else {
			errs = errors.Join(errs, bind(value, name, own))
		}
	}
	return errs
}

func below(from []candidate, name string) (own []candidate) {
	for _, c := range from {
		if !isLeaf(&c) && strings.EqualFold(separators.Replace(c.rest[0]), name) {
			own = append(own, c.descend())
		}
	}
	return own
}

// bindMap keeps the dots in the keys of single values, as in logging.level.com.acme.
func bindMap(v reflect.Value, key string, from []candidate) error {
	if v.Type().Key().Kind() != reflect.String {
		return fmt.Errorf("%s: cannot bind to %v, whose keys are not strings", key, v.Type())
	}
	groups := map[string][]candidate{}
	for _, c := range from {
		if isLeaf(&c) {
			continue
		}
		name := strings.Trim(c.rest[0], "[]")
		for c = c.descend(); !isLeaf(&c) && isScalar(v.Type().Elem()); c = c.descend() {
			name = childKey(name, c.rest[0])
		}
		groups[name] = append(groups[name], c)
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(groups)))
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		item := reflect.New(v.Type().Elem()).Elem()
		if err := bind(item, childKey(key, name), groups[name]); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(name).Convert(v.Type().Key()), item)
	}
	return nil
}

func bindSlice(v reflect.Value, key string, from []candidate) error {
	best, items := strongest(from, func(*candidate) bool { return true }), map[int][]candidate{}
	for _, c := range from {
		switch {
		case c.rank != best.rank || isBlank(c):
		case isLeaf(&c):
			for i, text := range strings.Split(c.text, ",") {
				c.text = strings.TrimSpace(text)
				items[i] = append(items[i], c)
			}
		default:
			i, err := strconv.Atoi(strings.Trim(c.rest[0], "[]"))
			if err != nil {
				return c.failf("%s must be a list", key)
			}
			items[i] = append(items[i], c.descend())
		}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i := range len(items) {
		if items[i] == nil {
			return fmt.Errorf("%s: the list %s has a gap at [%d]", best.origin, key, i)
		}
		if err := bind(v.Index(i), itemKey(key, i), items[i]); err != nil {
			return err
		}
	}
	return nil
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

func setScalar(v reflect.Value, text string) error {
	word, ok, want := strings.TrimSpace(text), false, "a number that fits "+v.Kind().String()
	switch unmarshaler, custom := v.Addr().Interface().(encoding.TextUnmarshaler); {
	case custom:
		return unmarshaler.UnmarshalText([]byte(word))
	case v.Kind() == reflect.String:
		v.SetString(text)
		return nil
	case v.Kind() == reflect.Bool:
		var b bool
		b, ok = booleans[strings.ToLower(word)]
		v.SetBool(b)
		want = "true or false"
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(word)
		v.SetInt(int64(d))
		ok, want = err == nil, "a duration with a unit, such as 500ms or 1h30m"
	case v.CanInt():
		n, err := strconv.ParseInt(word, 10, v.Type().Bits())
		v.SetInt(n)
		ok = err == nil
	case v.CanUint():
		n, err := strconv.ParseUint(word, 10, v.Type().Bits())
		v.SetUint(n)
		ok = err == nil
	case v.CanFloat():
		n, err := strconv.ParseFloat(word, v.Type().Bits())
		v.SetFloat(n)
		ok = err == nil
	default:
		return fmt.Errorf("cannot bind to %v", v.Type())
	}
	if !ok {
		return fmt.Errorf("%.80q is not %s", text, want)
	}
	return nil
}
