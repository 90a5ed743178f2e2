import java.util.concurrent.CompletableFuture;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Watcher;
import org.apache.zookeeper.Watcher.Event.KeeperState;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.ZKClientConfig;

/** Logs in as sections of the JAAS file, at a server that offers SASL and one that requires it. */
public class Sasl {
    public static void main(String[] args) throws Exception {
        String offers = args[0], requires = args[1];

        ZooKeeper ann = connect(offers, "Ann", event -> {});
        ann.create("/private", new byte[0], ZooDefs.Ids.CREATOR_ALL_ACL, CreateMode.PERSISTENT);
        var identities = ann.whoAmI().stream().map(i -> i.getAuthScheme() + ":" + i.getUser()).sorted().toList();
        var owner = ann.getACL("/private", null).get(0).getId();
        System.out.println("Ann is " + identities + " and made a node for " + owner.getScheme() + ":" + owner.getId());

        for (String who : new String[] {"Ann", "Bob", "Nobody"}) {
            System.out.println(who + " reads: " + read(offers, who, "/private"));
        }
        for (String who : new String[] {"Wrong", "Unknown"}) {
            var verdict = new CompletableFuture<KeeperState>();
            connect(offers, who, event -> {
                if (event.getState() == KeeperState.AuthFailed || event.getState() == KeeperState.SaslAuthenticated) {
                    verdict.complete(event.getState());
                }
            });
            System.out.println(who + " is told " + verdict.get());
        }
        for (String who : new String[] {"Ann", "Nobody"}) {
            System.out.println("where SASL is required, " + who + " reads: " + read(requires, who, "/"));
        }
        System.exit(0);
    }

    static ZooKeeper connect(String server, String who, Watcher watcher) throws Exception {
        var config = new ZKClientConfig();
        config.setProperty(ZKClientConfig.LOGIN_CONTEXT_NAME_KEY, who);
        config.setProperty(ZKClientConfig.ENABLE_CLIENT_SASL_KEY, String.valueOf(!who.equals("Nobody")));
        return new ZooKeeper(server, 30_000, watcher, config);
    }

    static KeeperException.Code read(String server, String who, String path) throws Exception {
        try {
            connect(server, who, event -> {}).getData(path, false, null);
            return KeeperException.Code.OK;
        } catch (KeeperException e) {
            return e.code();
        }
    }
}
