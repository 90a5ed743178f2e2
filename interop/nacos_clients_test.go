package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	clients1 "github.com/nacos-group/nacos-sdk-go/clients"
	naming1 "github.com/nacos-group/nacos-sdk-go/clients/naming_client"
	constant1 "github.com/nacos-group/nacos-sdk-go/common/constant"
	"github.com/nacos-group/nacos-sdk-go/common/http_agent"
	model1 "github.com/nacos-group/nacos-sdk-go/model"
	clients2 "github.com/nacos-group/nacos-sdk-go/v2/clients"
	constant2 "github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	model2 "github.com/nacos-group/nacos-sdk-go/v2/model"
	vo2 "github.com/nacos-group/nacos-sdk-go/v2/vo"
	vo1 "github.com/nacos-group/nacos-sdk-go/vo"
	"github.com/stretchr/testify/require"

	"github.com/roost/roost/internal/launch"
	"github.com/roost/roost/interop/harness"
)

// nacosSDK is what the two versions of nacos-sdk-go have in common.
type nacosSDK struct {
	register   func(vo2.RegisterInstanceParam) error
	deregister func(vo2.RegisterInstanceParam) error
	instances  func(service string, clusters ...string) ([]model2.Instance, error)
	services   func() ([]string, error)
	subscribe  func(service string, told func(count int)) error

	publish func(dataID, content string) error
	get     func(dataID string) (string, error)
	remove  func(dataID string) error
	listen  func(dataID string, told func(content string)) error
}

// nacosAccount is what a client is set up with. Its zero value has the defaults.
type nacosAccount struct{ namespace, group, user, password string }

func (a nacosAccount) configGroup() string {
	if a.group == "" {
		return "DEFAULT_GROUP"
	}
	return a.group
}

// nacosPorts are one server's, on loopback.
type nacosPorts struct{ http, grpc uint64 }

func portOf(addr string) uint64 { return uint64(netip.MustParseAddrPort(addr).Port()) }

func nacosPortsOf(t *testing.T, s *launch.Server) nacosPorts {
	return nacosPorts{portOf(listening(t, s, "HTTP")), portOf(listening(t, s, "Nacos"))}
}

// nacosDir is for logs and caches. The SDKs go on writing after a test, so it lies
// beside the program under test, and goes when all tests have run.
func nacosDir(t *testing.T) string {
	dir, err := os.MkdirTemp(filepath.Dir(harness.Roost(t).Path), "nacos-") //nolint:usetesting // As above.
	require.NoError(t, err)
	return dir
}

func confirmed(ok bool, err error) error {
	if err == nil && !ok {
		return errors.New("the SDK reports a failure")
	}
	return err
}

func nacosV2(t *testing.T, a nacosAccount, servers ...nacosPorts) nacosSDK {
	dir := nacosDir(t)
	param := vo2.NacosClientParam{ClientConfig: &constant2.ClientConfig{
		NamespaceId: a.namespace, Username: a.user, Password: a.password, TimeoutMs: uint64(harness.Patience.Milliseconds()),
		LogDir: dir, CacheDir: dir, LogLevel: "warn", NotLoadCacheAtStart: true, UpdateCacheWhenEmpty: true, DisableUseSnapShot: true,
	}}
	for _, s := range servers {
		param.ServerConfigs = append(param.ServerConfigs, constant2.ServerConfig{IpAddr: "127.0.0.1", Port: s.http, GrpcPort: s.grpc, ContextPath: "/nacos"})
	}
	naming, err := clients2.NewNamingClient(param)
	require.NoError(t, err)
	t.Cleanup(naming.CloseClient)
	configs, err := clients2.NewConfigClient(param)
	require.NoError(t, err)
	t.Cleanup(configs.CloseClient)
	return nacosSDK{
		register: func(in vo2.RegisterInstanceParam) error {
			in.GroupName = a.group
			return confirmed(naming.RegisterInstance(in))
		},
		deregister: func(in vo2.RegisterInstanceParam) error {
			return confirmed(naming.DeregisterInstance(vo2.DeregisterInstanceParam{
				Ip: in.Ip, Port: in.Port, Cluster: in.ClusterName, ServiceName: in.ServiceName, GroupName: a.group, Ephemeral: in.Ephemeral,
			}))
		},
		instances: func(service string, clusters ...string) ([]model2.Instance, error) {
			return naming.SelectAllInstances(vo2.SelectAllInstancesParam{ServiceName: service, GroupName: a.group, Clusters: clusters})
		},
		services: func() ([]string, error) {
			list, err := naming.GetAllServicesInfo(vo2.GetAllServiceInfoParam{NameSpace: a.namespace, GroupName: a.group, PageNo: 1, PageSize: 100})
			return list.Doms, err
		},
		subscribe: func(service string, told func(int)) error {
			return naming.Subscribe(&vo2.SubscribeParam{ServiceName: service, GroupName: a.group, SubscribeCallback: func(all []model2.Instance, _ error) { told(len(all)) }})
		},
		publish: func(id, content string) error {
			return confirmed(configs.PublishConfig(vo2.ConfigParam{DataId: id, Group: a.configGroup(), Content: content}))
		},
		get: func(id string) (string, error) {
			return configs.GetConfig(vo2.ConfigParam{DataId: id, Group: a.configGroup()})
		},
		remove: func(id string) error {
			return confirmed(configs.DeleteConfig(vo2.ConfigParam{DataId: id, Group: a.configGroup()}))
		},
		listen: func(id string, told func(string)) error {
			return configs.ListenConfig(vo2.ConfigParam{DataId: id, Group: a.configGroup(), OnChange: func(_, _, _, content string) { told(content) }})
		},
	}
}

func nacosV1(t *testing.T, a nacosAccount, servers ...nacosPorts) nacosSDK {
	dir := nacosDir(t)
	param := vo1.NacosClientParam{ClientConfig: &constant1.ClientConfig{
		NamespaceId: a.namespace, Username: a.user, Password: a.password, TimeoutMs: uint64(harness.Patience.Milliseconds()),
		LogDir: dir, CacheDir: dir, LogLevel: "error", NotLoadCacheAtStart: true, UpdateCacheWhenEmpty: true,
	}}
	for _, s := range servers {
		param.ServerConfigs = append(param.ServerConfigs, constant1.ServerConfig{IpAddr: "127.0.0.1", Port: s.http, ContextPath: "/nacos"})
	}
	naming, err := clients1.NewNamingClient(param)
	require.NoError(t, err)
	configs, err := clients1.NewConfigClient(param)
	require.NoError(t, err)
	return nacosSDK{
		register: func(in vo2.RegisterInstanceParam) error {
			return confirmed(naming.RegisterInstance(vo1.RegisterInstanceParam{
				Ip: in.Ip, Port: in.Port, Weight: in.Weight, Enable: in.Enable, Healthy: in.Healthy, Metadata: in.Metadata,
				ClusterName: in.ClusterName, ServiceName: in.ServiceName, GroupName: a.group, Ephemeral: in.Ephemeral,
			}))
		},
		deregister: func(in vo2.RegisterInstanceParam) error {
			return confirmed(naming.DeregisterInstance(vo1.DeregisterInstanceParam{
				Ip: in.Ip, Port: in.Port, Cluster: in.ClusterName, ServiceName: in.ServiceName, GroupName: a.group, Ephemeral: in.Ephemeral,
			}))
		},
		instances: func(service string, clusters ...string) ([]model2.Instance, error) {
			found, err := naming.SelectAllInstances(vo1.SelectAllInstancesParam{ServiceName: service, GroupName: a.group, Clusters: clusters})
			return fromV1(found), err
		},
		services: func() ([]string, error) {
			list, err := naming.GetAllServicesInfo(vo1.GetAllServiceInfoParam{NameSpace: a.namespace, GroupName: a.group, PageNo: 1, PageSize: 100})
			return list.Doms, err
		},
		subscribe: func(service string, told func(int)) error {
			return naming.Subscribe(&vo1.SubscribeParam{ServiceName: service, GroupName: a.group, SubscribeCallback: func(all []model1.SubscribeService, _ error) { told(len(all)) }})
		},
		publish: func(id, content string) error {
			return confirmed(configs.PublishConfig(vo1.ConfigParam{DataId: id, Group: a.configGroup(), Content: content}))
		},
		get: func(id string) (string, error) {
			return configs.GetConfig(vo1.ConfigParam{DataId: id, Group: a.configGroup()})
		},
		remove: func(id string) error {
			return confirmed(configs.DeleteConfig(vo1.ConfigParam{DataId: id, Group: a.configGroup()}))
		},
		listen: func(id string, told func(string)) error {
			param := vo1.ConfigParam{DataId: id, Group: a.configGroup(), OnChange: func(_, _, _, content string) { told(content) }}
			t.Cleanup(func() { _ = configs.CancelListenConfig(param) }) // this SDK has no Close
			return configs.ListenConfig(param)
		},
	}
}

func fromV1(found []model1.Instance) (all []model2.Instance) {
	for _, in := range found {
		all = append(all, model2.Instance{
			Ip: in.Ip, Port: in.Port, Weight: in.Weight, Enable: in.Enable, Healthy: in.Healthy, Metadata: in.Metadata,
			ClusterName: in.ClusterName, Ephemeral: in.Ephemeral,
		})
	}
	return all
}

func nacosInstance(service string, port uint64) vo2.RegisterInstanceParam {
	return vo2.RegisterInstanceParam{
		ServiceName: service, Ip: matrixHost, Port: port, Weight: 1, Enable: true, Healthy: true, Ephemeral: true,
		Metadata: map[string]string{"zone": "east", "built": "java"},
	}
}

func openNacosGRPC(t *testing.T, s *launch.Server) protocol {
	return nacosProtocol(nacosV2(t, nacosAccount{}, nacosPortsOf(t, s)), func(in *vo2.RegisterInstanceParam, up bool) { in.Healthy = up })
}

func openNacosHTTP(t *testing.T, s *launch.Server) protocol {
	ports := nacosPortsOf(t, s)
	sdk := nacosV1(t, nacosAccount{}, ports)
	// The SDK's cache would take two seconds over each step, so this asks the layer below it.
	proxy, err := naming1.NewNamingProxy(constant1.ClientConfig{TimeoutMs: uint64(harness.Patience.Milliseconds())},
		[]constant1.ServerConfig{{Scheme: "http", IpAddr: "127.0.0.1", Port: ports.http, ContextPath: "/nacos"}}, &http_agent.HttpAgent{})
	require.NoError(t, err)
	sdk.instances = func(service string, _ ...string) ([]model2.Instance, error) {
		var found model1.Service
		text, err := proxy.QueryList("DEFAULT_GROUP@@"+service, "", 0, false)
		err = errors.Join(err, json.Unmarshal([]byte(text), &found))
		return fromV1(found.Hosts), err
	}
	// An instance that sends beats is healthy, so it can only disable itself.
	return nacosProtocol(sdk, func(in *vo2.RegisterInstanceParam, up bool) { in.Enable = up })
}

func nacosProtocol(sdk nacosSDK, setUp func(*vo2.RegisterInstanceParam, bool)) protocol {
	return protocol{
		hidesDrained: true,
		register: func(t *testing.T, service string) enrolment {
			in := nacosInstance(service, matrixPort)
			require.NoError(t, sdk.register(in))
			return enrolment{
				setUp: func(up bool) {
					setUp(&in, up)
					require.NoError(t, sdk.register(in))
				},
				remove: func() { require.NoError(t, sdk.deregister(in)) },
			}
		},
		list: func(_ *testing.T, service string) (seen []sighting, _ error) {
			all, err := sdk.instances(service)
			for _, in := range all {
				seen = append(seen, sighting{fmt.Sprint(in.Ip, ":", in.Port), in.Metadata["zone"], in.Metadata["built"], in.Healthy})
			}
			return seen, err
		},
	}
}
