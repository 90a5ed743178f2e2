// The package is Spring's, so that ZookeeperInstance below has the name that records carry.
package org.springframework.cloud.zookeeper.discovery;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.ServiceProvider;
import org.apache.curator.x.discovery.UriSpec;

/** Runs Curator's locks and discovery: a command on each line of input, an answer on each of output. */
public class CuratorPeer {
    static CuratorFramework curator;
    static InterProcessLock held;
    static ServiceDiscovery<?> registrar; // of the last registration

    public static void main(String[] args) throws Exception {
        Thread.currentThread().setContextClassLoader(CuratorPeer.class.getClassLoader()); // where Jackson looks for payloads
        curator = CuratorFrameworkFactory.newClient(args[0], new RetryForever(100));
        curator.start();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            System.out.println(run(line.split(" ")));
        }
        curator.close();
        System.exit(0);
    }

    static Object run(String[] words) throws Exception {
        switch (words[0]) {
            case "lock":
                (held = lock(words[1], words[2])).acquire();
                return true;
            case "try":
                return (held = lock(words[1], words[2])).acquire(0, TimeUnit.SECONDS);
            case "unlock":
                held.release();
                return true;
            case "unregister":
                registrar.close();
                return true;
            default:
                ZookeeperInstance payload = new ZookeeperInstance();
                payload.id = payload.name = words[2];
                payload.metadata = Map.of("instance_status", words.length > 3 ? words[3] : "UP", "zone", "east", "built", "java");
                return words[1].equals("spring") ? discover(words, ZookeeperInstance.class, payload) : discover(words, Void.class, null);
        }
    }

    static InterProcessLock lock(String kind, String path) {
        switch (kind) {
            case "read":
                return new InterProcessReadWriteLock(curator, path).readLock();
            case "write":
                return new InterProcessReadWriteLock(curator, path).writeLock();
            default:
                return new InterProcessMutex(curator, path);
        }
    }

    static <T> ServiceInstance<T> instance(String[] words, T payload) throws Exception {
        return ServiceInstance.<T>builder().name(words[2]).id(words[1]).address("10.0.0.9").port(9000)
            .uriSpec(new UriSpec("{scheme}://{address}:{port}")).payload(payload).build();
    }

    @SuppressWarnings("unchecked")
    static <T> Object discover(String[] words, Class<T> type, T payload) throws Exception {
        ServiceDiscovery<T> discovery = ServiceDiscoveryBuilder.builder(type).client(curator).basePath("/services").build();
        discovery.start();
        String service = words[2];
        switch (words[0]) {
            case "register":
                discovery.registerService(instance(words, payload));
                registrar = discovery;
                return true;
            case "update":
                ((ServiceDiscovery<T>) registrar).updateService(instance(words, payload));
                return true;
            case "query":
                return describe(discovery.queryForInstances(service));
            default:
                try (ServiceProvider<T> provider = discovery.serviceProviderBuilder().serviceName(service).build()) {
                    provider.start();
                    return describe(provider.getAllInstances());
                }
        }
    }

    static <T> List<String> describe(Collection<ServiceInstance<T>> instances) {
        List<String> lines = new ArrayList<>();
        for (ServiceInstance<T> i : instances) {
            Object metadata = i.getPayload() == null ? null : new TreeMap<>(((ZookeeperInstance) i.getPayload()).metadata);
            lines.add(i.getId() + " " + i.buildUriSpec() + " " + i.getServiceType() + " " + metadata);
        }
        lines.sort(null);
        return lines;
    }
}

/** The fields of Spring Cloud Zookeeper's payload. */
class ZookeeperInstance {
    public String id;
    public String name;
    public Map<String, String> metadata;
}
