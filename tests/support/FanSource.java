import java.math.BigDecimal;
import java.util.*;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.*;
import org.apache.kafka.connect.source.*;

/** A Kafka Connect source that writes what a database's would: rows of a tag, a timestamp and a decimal. */
public class FanSource extends SourceConnector {
    private Map<String, String> settings;

    public String version() { return "1"; }
    public void start(Map<String, String> given) { settings = given; }
    public Class<? extends Task> taskClass() { return Rows.class; }
    public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
    public void stop() {}
    public ConfigDef config() { return new ConfigDef(); }

    public static class Rows extends SourceTask {
        private static final Schema ROW = SchemaBuilder.struct()
            .field("tag", Schema.STRING_SCHEMA)
            .field("ts", Timestamp.SCHEMA)
            .field("value", Decimal.schema(2))
            .build();
        private final List<SourceRecord> rows = new ArrayList<>();

        public String version() { return "1"; }
        public void stop() {}

        public void start(Map<String, String> settings) {
            for (String line : settings.get("rows").split(";")) {
                String[] cells = line.split(" ");
                Struct row = new Struct(ROW)
                    .put("tag", cells[0])
                    .put("ts", new java.util.Date(Long.parseLong(cells[1])))
                    .put("value", new BigDecimal(cells[2]).setScale(2));
                rows.add(new SourceRecord(null, null, settings.get("topic"), Schema.STRING_SCHEMA, "fan", ROW, row));
            }
        }

        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(100);
            List<SourceRecord> rest = new ArrayList<>(rows);
            rows.clear();
            return rest;
        }
    }
}
