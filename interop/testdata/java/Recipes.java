import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.cache.CuratorCacheListener;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.retry.RetryOneTime;
import org.apache.curator.x.discovery.ServiceCache;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.zookeeper.CreateMode;

/** Runs Curator's recipes on the server at args[0], and prints what each of them sees. */
public class Recipes {
    static String server;

    public static void main(String[] args) {
        server = args[0];
        try {
            mutex();
            readWriteLock();
            semaphore();
            leaderLatch();
            cache();
            discovery();
            reaping();
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static CuratorFramework connect() throws Exception {
        var client = CuratorFrameworkFactory.newClient(server, 30_000, 30_000, new RetryOneTime(100));
        client.start();
        client.blockUntilConnected();
        return client;
    }

    static void until(Callable<Boolean> condition) throws Exception {
        while (!condition.call()) {
            Thread.sleep(10);
        }
    }

    static void mutex() throws Exception {
        AtomicInteger holders = new AtomicInteger(), most = new AtomicInteger();
        var reader = connect();
        reader.create().forPath("/turns");
        Callable<Void> contender = () -> {
            var client = connect();
            var mutex = new InterProcessMutex(client, "/locks/mutex");
            for (int i = 0; i < 10; i++) {
                mutex.acquire();
                most.accumulateAndGet(holders.incrementAndGet(), Math::max);
                client.setData().forPath("/turns");
                holders.decrementAndGet();
                mutex.release();
            }
            return null;
        };
        for (var done : Executors.newCachedThreadPool().invokeAll(List.of(contender, contender, contender, contender))) {
            done.get();
        }
        int turns = reader.checkExists().forPath("/turns").getVersion();
        System.out.println("mutex: " + turns + " turns, at most " + most + " at a time");
    }

    static void readWriteLock() throws Exception {
        var first = new InterProcessReadWriteLock(connect(), "/locks/rw").readLock();
        var second = new InterProcessReadWriteLock(connect(), "/locks/rw").readLock();
        var writer = new InterProcessReadWriteLock(connect(), "/locks/rw").writeLock();
        boolean shared = first.acquire(0, MILLISECONDS) && second.acquire(0, MILLISECONDS);
        boolean beside = writer.acquire(100, MILLISECONDS);
        first.release();
        second.release();
        System.out.println("read/write lock: two readers " + shared + ", writer beside them " + beside
                + ", writer after them " + writer.acquire(0, MILLISECONDS));
    }

    static void semaphore() throws Exception {
        var first = new InterProcessSemaphoreV2(connect(), "/locks/semaphore", 2);
        var second = new InterProcessSemaphoreV2(connect(), "/locks/semaphore", 2);
        var leases = first.acquire(2);
        boolean third = second.acquire(100, MILLISECONDS) != null;
        leases.iterator().next().close();
        System.out.println("semaphore: a third lease " + third + ", after a return " + (second.acquire() != null));
    }

    static void leaderLatch() throws Exception {
        var leaving = connect();
        LeaderLatch first = new LeaderLatch(leaving, "/latch", "first"), second = new LeaderLatch(connect(), "/latch", "second");
        first.start();
        first.await();
        second.start();
        until(() -> second.getParticipants().size() == 2);
        String before = second.hasLeadership() ? "both" : second.getLeader().getId();
        leaving.close(); // the session ends, and its node with it
        second.await();
        System.out.println("leader latch: " + before + ", then " + second.getLeader().getId());
    }

    static void cache() throws Exception {
        var writer = connect();
        writer.create().creatingParentsIfNeeded().forPath("/cache/old", "0".getBytes());
        BlockingQueue<String> events = new LinkedBlockingQueue<>();
        var cache = CuratorCache.build(connect(), "/cache");
        cache.listenable().addListener(CuratorCacheListener.builder()
                .forAll((type, was, is) -> {
                    var node = is == null ? was : is;
                    events.add(type + " " + node.getPath() + "=" + new String(node.getData()));
                })
                .forInitialized(() -> events.add("initialized"))
                .build());
        cache.start();
        System.out.println("cache: " + List.of(events.take(), events.take(), events.take()));

        var seen = new ArrayList<String>();
        writer.create().forPath("/cache/a", new byte[0]);
        seen.add(events.take());
        writer.create().forPath("/cache/a/b", "1".getBytes());
        seen.add(events.take());
        writer.setData().forPath("/cache/a/b", "2".getBytes());
        seen.add(events.take());
        writer.delete().forPath("/cache/a/b");
        seen.add(events.take());
        System.out.println("cache: " + seen);
    }

    static ServiceDiscovery<Void> register(CuratorFramework client, String address) throws Exception {
        var instance = ServiceInstance.<Void>builder().name("web").address(address).port(8080).build();
        var discovery = ServiceDiscoveryBuilder.builder(Void.class).client(client).basePath("/services").thisInstance(instance).build();
        discovery.start();
        return discovery;
    }

    static List<String> awaitInstances(ServiceCache<Void> cache, int count) throws Exception {
        until(() -> cache.getInstances().size() == count);
        return cache.getInstances().stream().map(i -> i.getAddress() + ":" + i.getPort()).sorted().toList();
    }

    static void discovery() throws Exception {
        var discovery = register(connect(), "10.0.0.1");
        var cache = discovery.serviceCacheBuilder().name("web").build();
        cache.start();
        var leaving = connect();
        register(leaving, "10.0.0.2");
        var both = awaitInstances(cache, 2);
        leaving.close();
        System.out.println("discovery: " + discovery.queryForNames() + " at " + both + ", then " + awaitInstances(cache, 1));
    }

    static void reaping() throws Exception {
        var client = connect();
        client.create().withTtl(100).withMode(CreateMode.PERSISTENT_WITH_TTL).forPath("/brief");
        until(() -> client.checkExists().forPath("/locks/mutex") == null && client.checkExists().forPath("/brief") == null);
        System.out.println("reaped: the lock's container, and a TTL node");
    }
}
