import java.util.concurrent.CompletableFuture;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.ZKClientConfig;

/** Takes a secure port, an authority, and the key stores of a stranger, the super user and others. */
public class Tls {
    static String server, authority;

    public static void main(String[] args) throws Exception {
        var out = new java.io.PrintStream(System.out, true, "UTF-8");
        server = args[0];
        authority = args[1];
        for (int i = 4; i < args.length; i++) {
            // Both versions of TLS take their turn.
            ZooKeeper zk = connect(args[i], i % 2 == 0 ? "TLSv1.2" : "TLSv1.3");
            zk.create("/" + i, new byte[100_000], ZooDefs.Ids.CREATOR_ALL_ACL, CreateMode.PERSISTENT);
            var owner = zk.getACL("/" + i, null).get(0).getId();
            out.println(owner.getScheme() + ":" + owner.getId());
        }
        out.println("its owner reads: " + read(args[4]));
        out.println("another reads: " + read(args[5]));
        out.println("the super user reads: " + read(args[3]));
        out.println("a stranger reads: " + read(args[2]));

        ZooKeeper zk = connect(args[4], "TLSv1.2");
        var event = new CompletableFuture<Object>();
        zk.exists("/4", e -> event.complete(e.getType()));
        zk.delete("/4", -1);
        out.println("a watch says: " + event.get());
        System.exit(0);
    }

    static ZooKeeper connect(String keyStore, String protocol) throws Exception {
        var config = new ZKClientConfig();
        config.setProperty(ZKClientConfig.SECURE_CLIENT, "true");
        config.setProperty(ZKClientConfig.ZOOKEEPER_CLIENT_CNXN_SOCKET, "org.apache.zookeeper.ClientCnxnSocketNetty");
        config.setProperty("zookeeper.ssl.protocol", protocol);
        config.setProperty("zookeeper.ssl.enabledProtocols", protocol);
        config.setProperty("zookeeper.ssl.ciphersuites", "TLS_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256");
        config.setProperty("zookeeper.ssl.keyStore.location", keyStore);
        config.setProperty("zookeeper.ssl.trustStore.location", authority);
        return new ZooKeeper(server, 40_000, event -> {}, config);
    }

    static String read(String keyStore) throws Exception {
        try {
            return connect(keyStore, "TLSv1.2").getData("/4", false, null).length + " bytes";
        } catch (KeeperException e) {
            return e.code().toString();
        }
    }
}
