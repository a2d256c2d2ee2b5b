import org.apache.spark.sql.SparkSession;

/** Runs each argument as Spark SQL, and prints a line of JSON for each: its rows, or its error as text. */
public class Spark {
    public static void main(String[] statements) throws Exception {
        SparkSession spark = SparkSession.builder().getOrCreate();
        for (String statement : statements) {
            try {
                System.out.println(spark.sql(statement).toJSON().collectAsList());
            } catch (Exception failure) {
                System.out.println(new com.fasterxml.jackson.databind.ObjectMapper().writeValueAsString(failure.toString()));
            }
        }
        spark.stop();
    }
}
