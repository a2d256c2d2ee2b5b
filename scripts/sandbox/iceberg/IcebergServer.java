import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;

/** Iceberg's own REST catalog behind a login, and `Tool` at /tool, which spares each command the start of a JVM. */
public class IcebergServer extends HttpServlet {
    private static final String SECRET = "landfall-secret";
    /** How many seconds the tokens of each OAuth client last. */
    private static final Map<String, Integer> LIFETIMES = Map.of("landfall", 3600, "brief", 3);

    private final Map<String, Instant> expiries = new ConcurrentHashMap<>(Map.of("Bearer landfall-token", Instant.MAX));
    private final HttpServlet plain = new RESTCatalogServlet(new RESTCatalogAdapter(Catalogs.named("rest")));
    private final HttpServlet prefixed = new RESTCatalogServlet(new RESTCatalogAdapter(Catalogs.named("prefixed")));

    public static void main(String[] arguments) throws Exception {
        ServletContextHandler context = new ServletContextHandler();
        context.setMaxFormContentSize(1 << 28);
        context.addServlet(new IcebergServer(), "/*");
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[1])));
        server.setHandler(context);
        server.start();
    }

    @Override
    protected void service(HttpServletRequest request, HttpServletResponse response) throws IOException, ServletException {
        String path = request.getRequestURI();
        request.setCharacterEncoding("UTF-8");
        response.setCharacterEncoding("UTF-8");
        if (path.equals("/v1/oauth/tokens")) {
            issueToken(request, response);
        } else if (expiries.getOrDefault(String.valueOf(request.getHeader("Authorization")), Instant.MIN).isBefore(Instant.now())) {
            refuse(response, 401, "NotAuthorizedException", "the token is missing, wrong or expired");
        } else if (path.equals("/tool")) {
            runTool(List.of(request.getParameterValues("word")), response);
        } else if (path.equals("/v1/config") && request.getParameter("warehouse") != null) {
            if (request.getParameter("warehouse").equals("prefixed")) {
                answer(response, 200, Map.of("defaults", Map.of(), "overrides", Map.of("prefix", "sandbox")));
            } else {
                refuse(response, 404, "NoSuchWarehouseException", "no such warehouse");
            }
        } else if (path.startsWith("/v1/sandbox/")) {
            prefixed.service(new HttpServletRequestWrapper(request) {
                @Override
                public String getRequestURI() {
                    return path.replaceFirst("/sandbox", "");
                }
            }, response);
        } else {
            plain.service(request, response);
        }
    }

    /** The client's id and secret may come in the form or in a header (RFC 6749, section 2.3.1). */
    private void issueToken(HttpServletRequest request, HttpServletResponse response) throws IOException {
        String header = String.valueOf(request.getHeader("Authorization"));
        String[] client = (header.startsWith("Basic ")
            ? new String(Base64.getDecoder().decode(header.substring(6)), StandardCharsets.UTF_8)
            : request.getParameter("client_id") + ":" + request.getParameter("client_secret")).split(":", 2);
        if (!"client_credentials".equals(request.getParameter("grant_type"))) {
            answer(response, 400, Map.of("error", "unsupported_grant_type"));
        } else if (!LIFETIMES.containsKey(client[0]) || !client[client.length - 1].equals(SECRET)) {
            answer(response, 401, Map.of("error", "invalid_client", "error_description", "unknown client or wrong secret"));
        } else {
            String token = UUID.randomUUID().toString();
            int seconds = LIFETIMES.get(client[0]);
            expiries.put("Bearer " + token, Instant.now().plusSeconds(seconds));
            answer(response, 200, Map.of("access_token", token, "token_type", "bearer", "expires_in", seconds));
        }
    }

    private static void runTool(List<String> words, HttpServletResponse response) throws IOException {
        try {
            response.getWriter().print(Tool.run(words));
        } catch (Exception | LinkageError failure) {
            response.setStatus(500);
            failure.printStackTrace(response.getWriter());
        }
    }

    private static void refuse(HttpServletResponse response, int code, String type, String message) throws IOException {
        answer(response, code, Map.of("error", Map.of("code", code, "type", type, "message", message)));
    }

    private static void answer(HttpServletResponse response, int code, Object body) throws IOException {
        response.setStatus(code);
        response.setContentType("application/json");
        response.getWriter().print(Values.JSON.writeValueAsString(body));
    }
}
