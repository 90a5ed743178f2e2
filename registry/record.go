package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SpringPayloadClass is the Java class that Spring Cloud Zookeeper reads a
// record's payload into.
const SpringPayloadClass = "org.springframework.cloud.zookeeper.discovery.ZookeeperInstance"

// The metadata keys that have fields of their own.
const (
	keyZone   = "zone"
	keyWeight = "weight"
	keyStatus = "instance_status"
)

// recordVersion is the version of the "roost" object.
const recordVersion = 1

// maxRecordSize, in bytes, keeps a record well inside a server's request limit,
// so that a Registration never holds data that it cannot register again.
const maxRecordSize = 512 << 10

// uriSpec is "{scheme}://{address}:{port}", as Curator writes it.
const uriSpec = `{"parts":[{"value":"scheme","variable":true},{"value":"://","variable":false},` +
	`{"value":"address","variable":true},{"value":":","variable":false},{"value":"port","variable":true}]}`

// object is a JSON object whose values stay as they were written.
type object map[string]json.RawMessage

// source is what an Instance knows of its record beyond its public fields.
type source struct {
	data         []byte // the record as read, for the fields we do not know; nil if new
	payloadClass string // for a new record; unset, SpringPayloadClass
	noPayload    bool   // for a new record
	node         string // the path it was read from

	heals     bool // a Registration would put the node back if it were deleted
	dismissed bool // that Registration is asked to end
}

// record is the fields of Curator's ServiceInstance that we read, and our own.
type record struct {
	Name        string          `json:"name"`
	ID          string          `json:"id"`
	Address     string          `json:"address"`
	Port        *int            `json:"port"`
	SSLPort     *int            `json:"sslPort"`
	Payload     json.RawMessage `json:"payload"`
	Registered  int64           `json:"registrationTimeUTC"`
	ServiceType string          `json:"serviceType"`
	Enabled     *bool           `json:"enabled"`
	Roost       object          `json:"roost"`
}

// The keys of the "roost" object that are not Extensions.
const (
	ownVersion   = "version"
	ownHealth    = "health"   // kept apart, as a drain hides it in instance_status
	ownMetadata  = "metadata" // when the payload has no room for it
	ownHeals     = "heals"
	ownDismissed = "dismissed"
)

var ownKeys = []string{ownVersion, ownHealth, ownMetadata, ownHeals, ownDismissed}

func parseRecord(data []byte) (*record, error) {
	r := new(record)
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	return r, json.Unmarshal(data, r)
}

func (r *record) endpoint() (port int, tls bool) {
	if r.Port != nil {
		port = *r.Port
	}
	if r.SSLPort != nil {
		return cmp.Or(*r.SSLPort, port), true
	}
	return port, false
}

func (r *record) permanent() bool { return r.ServiceType == "PERMANENT" || r.ServiceType == "STATIC" }

// metadata returns the record's metadata and, if that is in the payload, the
// payload. A payload of any other shape is its owner's business.
func (r *record) metadata() (metadata, payload object) {
	if json.Unmarshal(r.Payload, &payload) == nil {
		err := json.Unmarshal(payload["metadata"], &metadata)
		if err == nil || payload.text("@class") == SpringPayloadClass {
			return metadata, payload
		}
	}
	_ = json.Unmarshal(r.Roost[ownMetadata], &metadata) // there may be none
	return metadata, nil
}

// text returns a string's value, and the JSON of anything else but null.
func (o object) text(key string) string {
	var s string
	if json.Unmarshal(o[key], &s) != nil {
		return string(o[key])
	}
	return s
}

// Decode reads a record written by this package, Curator or Spring Cloud
// Zookeeper, with any payload. The instance remembers the fields that it has no
// place for, and Encode writes them back.
func Decode(data []byte) (*Instance, error) { return decode(bytes.Clone(data)) }

func decode(data []byte) (*Instance, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	r, err := parseRecord(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadRecord, err)
	}
	in := &Instance{
		Service: r.Name, ID: r.ID, Address: strings.Trim(r.Address, "[]"), Weight: 1, Permanent: r.permanent(),
		Metadata: map[string]string{},
		source: source{
			data: data, heals: r.Roost.text(ownHeals) == "true", dismissed: r.Roost.text(ownDismissed) == "true",
		},
	}
	if in.Port, in.TLS = r.endpoint(); !validHost(in.Address) || in.Port < 1 || in.Port > math.MaxUint16 {
		return nil, fmt.Errorf("%w: it has no usable address and port (%q, %d)", ErrBadRecord, in.Address, in.Port)
	}
	if r.Registered != 0 {
		in.Registered = time.UnixMilli(r.Registered)
	}
	metadata, _ := r.metadata()
	for key := range metadata {
		switch value := metadata.text(key); key {
		case keyZone:
			in.Zone = value
		case keyStatus:
			in.Health = Status(strings.ToUpper(strings.TrimSpace(value)))
		case keyWeight:
			if weight, err := strconv.ParseFloat(strings.TrimSpace(value), 64); err == nil && weight >= 0 {
				in.Weight = min(weight, MaxWeight)
			}
		default:
			in.Metadata[key] = value
		}
	}
	if in.Health = cmp.Or(in.Health, Up); in.Health == OutOfService {
		in.Drained, in.Health = true, Up
		if own := Status(r.Roost.text(ownHealth)); own != "" && own != OutOfService {
			in.Health = own
		}
	} else if in.Status() == Up && r.Enabled != nil && !*r.Enabled {
		in.Drained = true
	}
	for _, key := range ownKeys {
		delete(r.Roost, key)
	}
	if len(r.Roost) > 0 {
		in.Extensions = r.Roost
	}
	return in, nil
}

// Encode returns the instance's record, in the JSON that Curator's
// ServiceDiscovery and Spring Cloud Zookeeper read.
func (in *Instance) Encode() ([]byte, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	old, top, metadata, payload := in.base()
	top.set("name", in.Service)
	top.set("id", in.ID)
	if strings.Trim(old.Address, "[]") != in.Address {
		top.set("address", in.Address)
	}
	if port, tls := old.endpoint(); port != in.Port || tls != in.TLS {
		// Curator's URI takes its scheme from sslPort, but its port from port.
		top.set("port", in.Port)
		if top.set("sslPort", nil); in.TLS {
			top.set("sslPort", in.Port)
		}
	}
	if old.ServiceType == "" || old.permanent() != in.Permanent {
		if top.set("serviceType", "DYNAMIC"); in.Permanent {
			top.set("serviceType", "PERMANENT")
		}
	}
	if !in.Registered.IsZero() {
		top.set("registrationTimeUTC", in.Registered.UnixMilli())
	}
	// Spring's load balancer reads instance_status, and Curator's reads this.
	top.setIf(in.Status() != Up, "enabled", false)

	own := object{}
	for key, value := range in.Extensions {
		if slices.Contains(ownKeys, key) {
			return nil, fmt.Errorf("%w: the extension name %q is reserved", ErrInvalid, key)
		}
		var err error
		if own[key], err = json.Marshal(value); err != nil {
			return nil, fmt.Errorf("%w: an extension is not JSON: %w", ErrInvalid, err)
		}
	}
	if own.set(ownVersion, recordVersion); old.Roost[ownVersion] != nil {
		own[ownVersion] = old.Roost[ownVersion]
	}
	own.setIf(cmp.Or(in.Health, Up) != Up, ownHealth, in.Health)
	own.setIf(in.source.heals, ownHeals, true)
	own.setIf(in.source.dismissed, ownDismissed, true)
	if payload != nil {
		payload["metadata"] = in.fullMetadata(metadata).encode()
		top["payload"] = payload.encode()
	} else {
		own[ownMetadata] = in.fullMetadata(metadata).encode()
	}
	top["roost"] = own.encode()
	data := top.encode()
	if len(data) > maxRecordSize {
		return nil, fmt.Errorf("%w: its record has %d bytes, and the limit is %d", ErrInvalid, len(data), maxRecordSize)
	}
	return data, nil
}

// base returns the record to write over, the one that was read or a blank one, with
// what its metadata method returns.
func (in *Instance) base() (old *record, top, metadata, payload object) {
	if in.source.data != nil && json.Unmarshal(in.source.data, &top) == nil {
		old, _ = parseRecord(in.source.data) // Decode has accepted it
		metadata, payload = old.metadata()
		return old, top, metadata, payload
	}
	if !in.source.noPayload {
		payload = object{}
		payload.set("@class", cmp.Or(in.source.payloadClass, SpringPayloadClass))
		payload.set("id", in.Service)
		payload["name"] = payload["id"]
	}
	top = make(object, 12) // room for every field
	top["uriSpec"], top["payload"] = []byte(uriSpec), []byte("null")
	return new(record), top, nil, payload
}

// fullMetadata keeps the JSON type of the values in old that have not changed.
func (in *Instance) fullMetadata(old object) object {
	metadata := object{}
	for key, value := range in.Metadata {
		if metadata[key] = old[key]; old[key] == nil || old.text(key) != value {
			metadata.set(key, value)
		}
	}
	metadata.setIf(in.Zone != "", keyZone, in.Zone)
	metadata.setIf(in.Weight != 1, keyWeight, strconv.FormatFloat(in.Weight, 'f', -1, 64))
	if metadata.set(keyStatus, cmp.Or(in.Health, Up)); in.Drained {
		metadata.set(keyStatus, OutOfService)
	}
	return metadata
}

// encode sorts the keys, so that Jackson meets "@class" first. Unlike json.Marshal it
// does not parse the values again at each level, which was most of a registration's cost.
func (o object) encode() []byte {
	keys, size := make([]string, 0, 12), len("{}")
	for key, value := range o {
		keys, size = append(keys, key), size+len(`"":,`)+len(key)+len(value)
	}
	slices.Sort(keys)
	data := append(make([]byte, 0, size), '{')
	for i, key := range keys {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(appendQuoted(data, key), ':'), o[key]...)
	}
	return append(data, '}')
}

// appendQuoted spares the usual key, which is a plain word, a call of json.Marshal.
func appendQuoted(data []byte, key string) []byte {
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(key)
		return append(data, quoted...)
	}
	return append(append(append(data, '"'), key...), '"')
}

// set takes only scalars, which always marshal.
func (o object) set(key string, value any) { o[key], _ = json.Marshal(value) }

func (o object) setIf(present bool, key string, value any) {
	if delete(o, key); present {
		o.set(key, value)
	}
}
