/** A kind of place that engines write to. Each run has a name of its own, which is also its folder in HDFS. */
interface Output {
    default void create(String name) throws Exception {}

    void read(String name, Digest digest) throws Exception;

    void drop(String name) throws Exception;
}
