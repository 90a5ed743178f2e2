package eureka

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/internal/face/directory"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/registry"
)

// Eureka's defaults.
const (
	defaultInterval   = 30 // seconds
	defaultDuration   = 90 // seconds
	defaultPort       = 7001
	defaultSecurePort = 7002
	defaultCountry    = 1
)

// The names of data centres. A Java reader takes no other.
const (
	myOwn   = "MyOwn"
	amazon  = "Amazon"
	netflix = "Netflix"
)

// extension is the name under which a record holds its extra.
const extension = "eureka"

// extra is what only Eureka knows of an instance. Anyone may have written it.
type extra struct {
	labels
	IPAddr       text     `json:"ipAddr,omitempty"`
	OtherPort    int      `json:"otherPort,omitempty"` // the one that the record does not hold
	PlainEnabled bool     `json:"plainEnabled,omitempty"`
	Country      int32    `json:"country,omitempty"`
	DataCenter   string   `json:"dataCenter,omitempty"`
	Amazon       metadata `json:"amazon,omitempty"`
	Interval     int32    `json:"interval,omitempty"`
	Duration     int32    `json:"duration,omitempty"`
	standing
}

func extraOf(in *registry.Instance) extra { return directory.Extension[extra](in, extension) }

func decodeInstance(f format, body []byte) (*instance, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if f == asXML {
		var sent struct {
			XMLName xml.Name `xml:"instance"`
			instance
			OverriddenStatus2 text `xml:"overriddenStatus"`
		}
		if err := xml.Unmarshal(body, &sent); err != nil {
			return nil, fmt.Errorf("the body is not an XML <instance> (for JSON, send Content-Type: %s): %w", asJSON, err)
		}
		sent.OverriddenStatus = cmp.Or(sent.OverriddenStatus, sent.OverriddenStatus2)
		return &sent.instance, nil
	}
	var sent struct {
		Instance *instance `json:"instance"`
	}
	err := json.Unmarshal(body, &sent)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return nil, fmt.Errorf("%s cannot be a JSON %s", strings.Replace(mismatch.Field, "labels.", "", 1), mismatch.Value)
	} else if err != nil {
		return nil, fmt.Errorf("the body is not a JSON object: %w", err)
	} else if sent.Instance == nil {
		return nil, errors.New("instance is missing")
	}
	return sent.Instance, nil
}

// fields gathers the faults of a request's fields.
type fields struct{ faults []error }

func (f *fields) failf(format string, args ...any) {
	f.faults = append(f.faults, fmt.Errorf(format, args...))
}

func (f *fields) required(name string, value text) string {
	if value.trimmed() == "" {
		f.failf("%s is missing", name)
	}
	return value.trimmed()
}

// whole reads a number that is at most most. One that is absent or below 1 is 0.
func (f *fields) whole(name string, value number, most int64) int64 {
	digits := text(value).trimmed()
	n, err := strconv.ParseInt(cmp.Or(digits, "0"), 10, 64)
	if err != nil || n > most {
		f.failf("%s is %.40q, and must be a whole number up to %d", name, digits, most)
		return 0
	}
	return max(n, 0)
}

func (f *fields) port(name string, p *port, number int, enabled bool) (int, bool) {
	if p != nil && p.Number != "" {
		number = int(f.whole(name, p.Number, math.MaxUint16))
	}
	if p != nil && p.Enabled != "" {
		enabled = strings.EqualFold(p.Enabled.trimmed(), "true")
	}
	return number, enabled
}

// registration translates what was sent for app, but for its status.
func (sent *instance) registration(app string) (r directory.Registration, x extra, _ error) {
	var f fields
	in := &r.Instance
	in.Address = strings.Trim(f.required("hostName", sent.HostName), "[]")
	x.IPAddr, x.labels = text(f.required("ipAddr", sent.IPAddr)), sent.labels
	if named := f.required("app", sent.App); named != "" && !sameApp(named, app) {
		f.failf("app is %.100q, but the path says %.100q", named, app)
	}
	if in.Service = strings.ToLower(app); sameApp(string(sent.VIP), app) {
		in.Service = string(sent.VIP)
	}
	switch name := f.required("dataCenterInfo.name", sent.DataCenter.Name); name {
	case amazon:
		x.DataCenter, x.Amazon = name, sent.DataCenter.Metadata
	case netflix:
		x.DataCenter = name
	}
	in.ID = cmp.Or(sent.ID.trimmed(), x.Amazon["instance-id"], sent.HostName.trimmed())

	plain, plainEnabled := f.port("port", sent.Port, defaultPort, true)
	secure, secureEnabled := f.port("securePort", sent.SecurePort, defaultSecurePort, false)
	portName := "port"
	if in.Port, x.OtherPort = plain, secure; secureEnabled {
		in.Port, in.TLS, x.OtherPort, x.PlainEnabled, portName = secure, true, plain, plainEnabled, "securePort"
	}
	if in.Port == 0 && f.faults == nil {
		f.failf("%s must be from 1 to 65535", portName)
	}

	const longest = int64(host.MaxTTL / time.Second)
	x.Interval = int32(f.whole("leaseInfo.renewalIntervalInSecs", sent.Lease.Interval, longest))
	x.Duration = int32(f.whole("leaseInfo.durationInSecs", sent.Lease.Duration, longest))
	x.Country = int32(f.whole("countryId", sent.CountryID, math.MaxInt32))
	r.Revision = f.whole("lastDirtyTimestamp", number(sent.LastDirty), math.MaxInt64)
	r.Origin = host.Eureka
	r.TTL = time.Duration(cmp.Or(x.Duration, defaultDuration)) * time.Second
	r.Interval = time.Duration(cmp.Or(x.Interval, defaultInterval)) * time.Second
	directory.SetMetadata(in, sent.Metadata)
	return r, x, errors.Join(f.faults...)
}

func appName(name string) string { return strings.ToUpper(name) }

func sameApp(a, b string) bool { return appName(a) == appName(b) }

// The values of actionType.
const (
	added    text = "ADDED"
	modified text = "MODIFIED"
	deleted  text = "DELETED"
)

func (x *extra) vips(e *directory.Entry) (plain, secure text) {
	return cmp.Or(x.VIP, text(e.Name)), cmp.Or(x.SecureVIP, text(e.Name))
}

// describe shows an instance of any origin.
func describe(e *directory.Entry) *instance {
	x := extraOf(e.Instance)
	registered := max(e.Registered.UnixMilli(), 0)
	out := &instance{
		ID: text(e.ID), HostName: text(e.Address), App: text(appName(e.Name)), IPAddr: cmp.Or(x.IPAddr, text(e.Address)),
		Status: text(x.status(e.Instance)), OverriddenStatus: text(cmp.Or(x.override(e.Instance), unknown)),
		Port: newPort(e.Port, true), SecurePort: newPort(cmp.Or(int(uint16(x.OtherPort)), defaultSecurePort), false),
		CountryID:  numberOf(int64(cmp.Or(x.Country, defaultCountry))),
		DataCenter: dataCenter{Class: "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", Name: myOwn},
		Lease: lease{
			Interval: numberOf(int64(cmp.Or(x.Interval, defaultInterval))), Duration: numberOf(int64(cmp.Or(x.Duration, defaultDuration))),
			Registered: numberOf(registered), Renewed: numberOf(e.Stat.Mtime), Evicted: "0", Up: numberOf(registered),
		},
		Metadata: directory.Metadata(e.Instance), labels: x.labels, Coordinating: "false",
		LastUpdated: text(numberOf(e.Stat.Mtime)), LastDirty: text(numberOf(cmp.Or(e.Revision, e.Stat.Mtime))), Action: added,
	}
	out.VIP, out.SecureVIP = x.vips(e)
	delete(out.Metadata, classKey)
	if e.TLS {
		out.Port, out.SecurePort = newPort(cmp.Or(int(uint16(x.OtherPort)), e.Port), x.PlainEnabled), newPort(e.Port, true)
	}
	switch x.DataCenter {
	case amazon:
		out.DataCenter = dataCenter{Class: "com.netflix.appinfo.AmazonInfo", Name: amazon, Metadata: x.Amazon}
		if x.Amazon == nil {
			out.DataCenter.Metadata = metadata{}
		}
	case netflix:
		out.DataCenter.Name = netflix
	}
	if e.Stat.Version > 0 {
		out.Action = modified
	}
	return out
}
