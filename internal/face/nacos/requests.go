package nacos

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/roost/roost/internal/face/nacos/payload"
	"github.com/roost/roost/internal/face/web"
	"github.com/roost/roost/internal/host"
	"github.com/roost/roost/znode"
)

// The error codes that clients act on. Other failures have their HTTP status.
const (
	codeNoDocument = 300
	codeNotSetUp   = 301 // it connects again
	codeNoHandler  = 302
)

// serviceRequest is what every request about a service has.
type serviceRequest struct {
	Namespace   string `json:"namespace"`
	GroupName   string `json:"groupName"`
	ServiceName string `json:"serviceName"`
}

// request has the fields of every type of request. None has two meanings.
type request struct {
	RequestID string

	serviceRequest
	Type              string
	Instance          *instance
	Instances         bounded[instance]
	Cluster, Clusters string
	HealthyOnly       bool
	Subscribe         bool
	PageNo, PageSize  int32
	Selector          string

	docKey
	Tag, Content, CasMD5 string
	AdditionMap          map[string]string
	Listen               *bool
	ConfigListenContexts bounded[held]

	http   *http.Request
	ctx    context.Context
	caller *host.Caller
}

// bounded is a list that is refused before a small text can grow into a large value.
type bounded[T any] []T

func (b *bounded[T]) UnmarshalJSON(data []byte) error {
	var items []struct{}
	if err := json.Unmarshal(data, &items); err != nil {
		return err
	}
	if len(items) > maxFollowedEach {
		return badRequest("a list has more than %d items", maxFollowedEach)
	}
	return json.Unmarshal(data, (*[]T)(b))
}

// response has the fields of every type of response.
type response struct {
	ResultCode int    `json:"resultCode"`
	ErrorCode  int    `json:"errorCode"`
	Success    bool   `json:"success"`
	Message    string `json:"message,omitempty"`
	RequestID  string `json:"requestId"`

	ConnectionID string   `json:"connectionId,omitempty"`
	Type         string   `json:"type,omitempty"`
	Count        int      `json:"count,omitempty"`
	ServiceNames []string `json:"serviceNames,omitzero"`
	*document
	ChangedConfigs []docKey `json:"changedConfigs,omitzero"`

	serviceInfo []byte // encoded already
}

func (r *response) fail(code int, err error) {
	r.ResultCode, r.Success, r.ErrorCode, r.Message = http.StatusInternalServerError, false, code, err.Error()
}

// handlerOf returns the type of the response to a request, and what fills it in.
func handlerOf(kind string) (string, func(*connection, *request, *response) error) {
	switch kind {
	case "InstanceRequest", "PersistentInstanceRequest":
		return "InstanceResponse", (*connection).changeInstance
	case "BatchInstanceRequest":
		return "BatchInstanceResponse", (*connection).changeInstances
	case "ServiceQueryRequest":
		return "QueryServiceResponse", (*connection).queryService
	case "SubscribeServiceRequest":
		return "SubscribeServiceResponse", (*connection).subscribeToService
	case "ServiceListRequest":
		return "ServiceListResponse", (*connection).listServices
	case "ConfigQueryRequest":
		return "ConfigQueryResponse", (*connection).getConfig
	case "ConfigPublishRequest":
		return "ConfigPublishResponse", (*connection).publishConfig
	case "ConfigRemoveRequest":
		return "ConfigRemoveResponse", (*connection).removeConfig
	case "ConfigBatchListenRequest":
		return "ConfigChangeBatchListenResponse", (*connection).listenToConfigs
	}
	return "", nil
}

// answer gives a failure the type ErrorResponse, since clients take some failed
// responses of the expected type for empty ones.
func (c *connection) answer(r *http.Request, m payload.Message) payload.Message {
	in, out := request{http: r, ctx: r.Context()}, response{ResultCode: http.StatusOK, Success: true}
	kind, err := c.dispatch(m, &in, &out)
	if errors.Is(err, errNotSetUp) {
		err = &web.Error{Status: codeNotSetUp, Err: err}
	}
	if err != nil {
		kind, out = "ErrorResponse", response{}
		out.fail(web.Status(err), err)
	}
	out.RequestID = in.RequestID
	body := marshal(&out)
	if out.serviceInfo != nil {
		body = withField(body, "serviceInfo", out.serviceInfo)
	}
	return payload.Message{Type: kind, Body: body}
}

func (c *connection) dispatch(m payload.Message, in *request, out *response) (kind string, err error) {
	kind, handle := handlerOf(m.Type)
	if handle == nil && m.Type != "ServerCheckRequest" && m.Type != "HealthCheckRequest" {
		return "", web.Errorf(codeNoHandler, "roost does not support the request %.100q", m.Type)
	}
	if err := json.Unmarshal(m.Body, in); err != nil {
		return "", badRequest("the %s does not parse: %w", m.Type, err)
	}
	if m.Type == "ServerCheckRequest" { // it offers no negotiation of abilities, which would oblige it to push its own
		out.ConnectionID = rand.Text()
		return "ServerCheckResponse", nil
	}
	if err := c.awaitSetUp(in.ctx); err != nil {
		return "", err
	}
	if handle == nil {
		if c.host.Stale() { // the client then tries a member that may have news
			err = host.ErrNoQuorum
		}
		return "HealthCheckResponse", err
	}
	if in.caller, err = c.caller(in.http, m.Token); err != nil {
		return "", err
	}
	return kind, handle(c, in, out)
}

func (r *request) serviceKey() (serviceKey, error) {
	return newServiceKey(r.Namespace, r.GroupName, r.ServiceName)
}

func (c *connection) changeInstance(r *request, out *response) error {
	k, err := r.serviceKey()
	if r.Instance == nil {
		return badRequest("instance is missing")
	}
	if err = cmp.Or(err, r.Instance.check()); err != nil {
		return err
	}
	switch out.Type = r.Type; {
	case r.Type == "registerInstance" && r.Instance.Ephemeral:
		return c.hold(r.ctx, r.caller, k, []instance{*r.Instance})
	case r.Type == "registerInstance":
		_, err = c.register(r.ctx, r.caller, k, r.Instance, 0)
		return err
	case r.Type == "deregisterInstance" && r.Instance.Ephemeral:
		return c.release(r.ctx, r.caller, k, r.Instance)
	case r.Type == "deregisterInstance":
		return c.deregister(r.ctx, r.caller, k, r.Instance)
	}
	return badRequest("type must be registerInstance or deregisterInstance, not %.100q", r.Type)
}

func (c *connection) changeInstances(r *request, out *response) error {
	k, err := r.serviceKey()
	if out.Type = r.Type; r.Type != "batchRegisterInstance" {
		return badRequest("type must be batchRegisterInstance, not %.100q", r.Type)
	}
	for i := range r.Instances {
		if err = cmp.Or(err, r.Instances[i].check()); !r.Instances[i].Ephemeral {
			return badRequest("every instance of a batch must be ephemeral")
		}
	}
	if err != nil {
		return err
	}
	return c.hold(r.ctx, r.caller, k, r.Instances)
}

func (c *connection) queryService(r *request, out *response) error {
	k, err := r.serviceKey()
	if err != nil {
		return err
	}
	// Dated back, or the client would drop a push in the same millisecond as no newer.
	q, stamp := query{k, cmp.Or(r.Cluster, r.Clusters), r.HealthyOnly}, time.Now().UnixMilli()-1
	hosts, _, err := c.hosts(r.ctx, r.caller, q)
	out.serviceInfo = q.answer(k.name, pollGRPC, stamp, hosts)
	return err
}

func (c *connection) subscribeToService(r *request, out *response) error {
	k, err := r.serviceKey()
	if err != nil {
		return err
	}
	q := query{serviceKey: k, clusters: r.Clusters}
	if !r.Subscribe {
		c.unsubscribe(q)
		return c.queryService(r, out)
	}
	out.serviceInfo, err = c.subscribe(r.ctx, r.caller, q)
	return err
}

func (c *connection) listServices(r *request, out *response) error {
	s, err := newScope(r.Namespace, r.GroupName)
	if err == nil {
		out.ServiceNames, out.Count, err = c.serviceNames(r.ctx, r.caller, s, r.PageNo, r.PageSize, r.Selector)
	}
	return err
}

func (c *connection) getConfig(r *request, out *response) error {
	doc, err := c.get(r.ctx, r.caller, r.docKey, r.Tag)
	if errors.Is(err, znode.ErrNoNode) {
		out.fail(codeNoDocument, err)
		return nil
	}
	out.document = &doc
	return err
}

func (c *connection) publishConfig(r *request, out *response) error {
	err := c.publish(r.ctx, r.caller, r.docKey, r.Content, r.CasMD5, func(name string) string { return r.AdditionMap[name] })
	if errors.Is(err, znode.ErrBadVersion) { // after an ErrorResponse, the client would repeat it
		out.fail(http.StatusConflict, err)
		return nil
	}
	return err
}

func (c *connection) removeConfig(r *request, _ *response) error {
	return c.remove(r.ctx, r.caller, r.docKey, r.Tag)
}

func (c *connection) listenToConfigs(r *request, out *response) (err error) {
	if r.Listen == nil || *r.Listen {
		out.ChangedConfigs, err = c.listener.listenToAll(r.ctx, r.caller, r.ConfigListenContexts)
		return err
	}
	for _, doc := range r.ConfigListenContexts {
		c.listener.forget(doc.docKey)
	}
	out.ChangedConfigs = []docKey{}
	return nil
}
