import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;

/** Holds a Curator lock while its server is replaced. Each line of input starts the next step. */
public class Holder {
    static CuratorFramework connect(String servers) {
        CuratorFramework client = CuratorFrameworkFactory.newClient(servers, 120_000, 60_000, new RetryForever(100));
        client.start();
        return client;
    }

    static long session(CuratorFramework client) throws Exception {
        return client.getZookeeperClient().getZooKeeper().getSessionId();
    }

    public static void main(String[] args) throws Exception {
        BufferedReader steps = new BufferedReader(new InputStreamReader(System.in));
        CuratorFramework client = connect(args[0]);
        Semaphore reconnected = new Semaphore(0);
        AtomicBoolean lost = new AtomicBoolean();
        client.getConnectionStateListenable().addListener((c, state) -> {
            if (state == ConnectionState.RECONNECTED) reconnected.release();
            if (state == ConnectionState.LOST) lost.set(true);
        });
        InterProcessMutex lock = new InterProcessMutex(client, "/locks/held");
        lock.acquire();
        long session = session(client);
        String node = lock.getParticipantNodes().iterator().next();
        long token = client.checkExists().forPath(node).getCzxid();
        System.out.println("holding");

        steps.readLine();
        reconnected.acquire();
        boolean owner = client.checkExists().forPath(node).getEphemeralOwner() == session;
        System.out.println("lost " + lost + ", same session " + (session(client) == session) + ", owner " + owner);
        try (CuratorFramework other = connect(args[0])) {
            InterProcessMutex rival = new InterProcessMutex(other, "/locks/held");
            boolean beside = rival.acquire(100, TimeUnit.MILLISECONDS);
            lock.release();
            rival.acquire();
            long next = other.checkExists().forPath(rival.getParticipantNodes().iterator().next()).getCzxid();
            System.out.println("rival beside it " + beside + ", then with a higher token " + (next > token));
        }
        client.close();
    }
}
