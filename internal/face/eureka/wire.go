package eureka

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// instance is Eureka's InstanceInfo. Spring's reader fails a whole fetch over one
// field that it does not know, so replies hold these fields and no others.
type instance struct {
	ID               text       `json:"instanceId" xml:"instanceId"`
	HostName         text       `json:"hostName" xml:"hostName"`
	App              text       `json:"app" xml:"app"`
	IPAddr           text       `json:"ipAddr" xml:"ipAddr"`
	Status           text       `json:"status" xml:"status"`
	OverriddenStatus text       `json:"overriddenStatus" xml:"overriddenstatus"`
	Port             *port      `json:"port" xml:"port"`
	SecurePort       *port      `json:"securePort" xml:"securePort"`
	CountryID        number     `json:"countryId" xml:"countryId"`
	DataCenter       dataCenter `json:"dataCenterInfo" xml:"dataCenterInfo"`
	Lease            lease      `json:"leaseInfo" xml:"leaseInfo"`
	Metadata         metadata   `json:"metadata" xml:"metadata"`
	labels
	Coordinating text `json:"isCoordinatingDiscoveryServer" xml:"isCoordinatingDiscoveryServer"`
	LastUpdated  text `json:"lastUpdatedTimestamp" xml:"lastUpdatedTimestamp"`
	LastDirty    text `json:"lastDirtyTimestamp" xml:"lastDirtyTimestamp"`
	Action       text `json:"actionType" xml:"actionType"`
}

// labels are the fields that are stored and returned as they came.
type labels struct {
	VIP             text `json:"vipAddress,omitempty" xml:"vipAddress,omitempty"`
	SecureVIP       text `json:"secureVipAddress,omitempty" xml:"secureVipAddress,omitempty"`
	AppGroup        text `json:"appGroupName,omitempty" xml:"appGroupName,omitempty"`
	SID             text `json:"sid,omitempty" xml:"sid,omitempty"`
	ASG             text `json:"asgName,omitempty" xml:"asgName,omitempty"`
	HomePage        text `json:"homePageUrl,omitempty" xml:"homePageUrl,omitempty"`
	StatusPage      text `json:"statusPageUrl,omitempty" xml:"statusPageUrl,omitempty"`
	HealthCheck     text `json:"healthCheckUrl,omitempty" xml:"healthCheckUrl,omitempty"`
	SecureHealthURL text `json:"secureHealthCheckUrl,omitempty" xml:"secureHealthCheckUrl,omitempty"`
}

type port struct {
	Number  number `json:"$" xml:",chardata"`
	Enabled text   `json:"@enabled" xml:"enabled,attr"`
}

func newPort(n int, enabled bool) *port {
	return &port{numberOf(int64(n)), text(strconv.FormatBool(enabled))}
}

// UnmarshalJSON also takes a bare number.
func (p *port) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return p.Number.UnmarshalJSON(data)
	}
	type plain port
	return json.Unmarshal(data, (*plain)(p))
}

type dataCenter struct {
	Class    text     `json:"@class" xml:"class,attr"`
	Name     text     `json:"name" xml:"name"`
	Metadata metadata `json:"metadata,omitzero" xml:"metadata,omitempty"`
}

type lease struct {
	Interval   number `json:"renewalIntervalInSecs" xml:"renewalIntervalInSecs"`
	Duration   number `json:"durationInSecs" xml:"durationInSecs"`
	Registered number `json:"registrationTimestamp" xml:"registrationTimestamp"`
	Renewed    number `json:"lastRenewalTimestamp" xml:"lastRenewalTimestamp"`
	Evicted    number `json:"evictionTimestamp" xml:"evictionTimestamp"`
	Up         number `json:"serviceUpTimestamp" xml:"serviceUpTimestamp"`
}

type application struct {
	Name      string      `json:"name" xml:"name"`
	Instances []*instance `json:"instance" xml:"instance"`
}

// text is a string that clients may also send as a number, a boolean or null.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] == 't' || data[0] == 'f' || data[0] == '-' || data[0] >= '0' && data[0] <= '9' {
		*t = text(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(t))
}

func (t text) trimmed() string { return strings.TrimSpace(string(t)) }

// number is text that is sent as a JSON number. It is parsed where its name is known.
type number text

func numberOf(n int64) number { return number(strconv.FormatInt(n, 10)) }

func (n *number) UnmarshalJSON(data []byte) error { return (*text)(n).UnmarshalJSON(data) }

func (n number) MarshalJSON() ([]byte, error) { return []byte(n), nil }

// classKey is how Jackson names a map's Java class.
const classKey = "@class"

// metadata is a JSON object, or an XML element for each key.
type metadata map[string]string

func (m *metadata) UnmarshalJSON(data []byte) error {
	var values map[string]text
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	*m = metadata{}
	for key, value := range values {
		(*m)[key] = string(value)
	}
	delete(*m, classKey)
	return nil
}

func (m *metadata) UnmarshalXML(d *xml.Decoder, start xml.StartElement) error {
	var all struct {
		Pairs []struct {
			XMLName xml.Name
			Value   string `xml:",chardata"`
		} `xml:",any"`
	}
	if err := d.DecodeElement(&all, &start); err != nil {
		return err
	}
	*m = metadata{}
	for _, pair := range all.Pairs {
		(*m)[pair.XMLName.Local] = pair.Value
	}
	return nil
}

// MarshalXML leaves out the keys that are not XML names.
func (m metadata) MarshalXML(e *xml.Encoder, start xml.StartElement) error {
	if err := e.EncodeToken(start); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if isXMLName(key) {
			if err := e.EncodeElement(m[key], element(key)); err != nil {
				return err
			}
		}
	}
	return e.EncodeToken(start.End())
}

func element(name string) xml.StartElement { return xml.StartElement{Name: xml.Name{Local: name}} }

func isXMLName(key string) bool {
	token, _ := xml.NewDecoder(strings.NewReader("<" + key + ">")).RawToken()
	start, ok := token.(xml.StartElement)
	return ok && start.Name.Local == key && !strings.Contains(key, ":")
}

// format is one of the two encodings.
type format string

const (
	asJSON format = "application/json"
	asXML  format = "application/xml"
)

// formatOf takes an Accept or Content-Type header.
func formatOf(header string) format {
	if strings.Contains(strings.ToLower(header), "json") {
		return asJSON
	}
	return asXML
}

// encode returns value as an XML element called name, or as a bare JSON value.
func encode[T instance | application](f format, name string, value *T) []byte {
	var out bytes.Buffer
	var err error
	if f == asJSON {
		err = json.NewEncoder(&out).Encode(value)
	} else {
		err = xml.NewEncoder(&out).EncodeElement(value, element(name))
	}
	if err != nil {
		panic(fmt.Sprintf("eureka: cannot encode an %s: %v", name, err)) // it is all strings, and numbers that we made
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
