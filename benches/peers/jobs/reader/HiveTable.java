import java.net.URI;
import java.util.List;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.metastore.api.GetTableRequest;
import org.apache.hadoop.hive.metastore.api.GetValidWriteIdsRequest;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.orc.CompressionKind;
import org.apache.orc.storage.ql.exec.vector.StructColumnVector;
import org.apache.thrift.protocol.TBinaryProtocol;
import org.apache.thrift.transport.TSocket;

/** A transactional table of counted sentences. Its files are read directly, which is far quicker than a query. */
class HiveTable implements Output {
    private static final String SCHEMA = "struct<operation:int,originalTransaction:bigint,bucket:int,rowId:bigint,"
        + "currentTransaction:bigint,row:struct<filename:string,words:string,count:bigint>>";

    public void read(String name, Digest digest) throws Exception {
        try (TSocket socket = connect()) {
            var metastore = new ThriftHiveMetastore.Client(new TBinaryProtocol(socket));
            var writes = metastore.get_valid_write_ids(new GetValidWriteIdsRequest(List.of("default." + name))).getTblValidWriteIds().get(0);
            String location = metastore.get_table_req(new GetTableRequest("default", name)).getTable().getSd().getLocation();
            Folder.read(new Path(location), (file, unused) -> OrcFiles.read(file, CompressionKind.ZLIB, SCHEMA, batch -> {
                for (int row = 0; row < batch.size; row++) {
                    long write = Long.parseLong(OrcFiles.cell(batch.cols[4], row));
                    boolean committed = write <= writes.getWriteIdHighWaterMark() && !writes.getInvalidWriteIds().contains(write);
                    if (committed) digest.add(OrcFiles.row(((StructColumnVector) batch.cols[5]).fields, row));
                }
            }), digest);
        }
    }

    public void drop(String name) throws Exception {
        try (TSocket socket = connect()) {
            new ThriftHiveMetastore.Client(new TBinaryProtocol(socket)).drop_table("default", name, true);
        }
    }

    private static TSocket connect() throws Exception {
        URI address = URI.create(System.getenv("METASTORE"));
        var socket = new TSocket(address.getHost(), address.getPort());
        socket.open();
        return socket;
    }
}
