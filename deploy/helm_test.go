//go:build deploy

package deploy_test

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/drover/drover/internal/testenv"
)

const chart = "helm/drover"

type manifest struct {
	Kind     string
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Data map[string]string
	Spec yaml.Node
}

type probe struct {
	HTTPGet   struct{ Path string } `yaml:"httpGet"`
	TCPSocket struct{ Port string } `yaml:"tcpSocket"`
}

type security struct {
	User         int `yaml:"runAsUser"`
	Capabilities struct{ Add, Drop []string }
}

type pod struct {
	HostNetwork bool     `yaml:"hostNetwork"`
	Security    security `yaml:"securityContext"`
	Containers  []struct {
		Security security `yaml:"securityContext"`
		Args     []string
		Env      []struct {
			Name      string
			ValueFrom struct {
				Ref struct{ Name, Key string } `yaml:"secretKeyRef"`
			} `yaml:"valueFrom"`
		}
		Mounts []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
	}
	Volumes []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
		Claim     struct {
			Name string `yaml:"claimName"`
		} `yaml:"persistentVolumeClaim"`
		Secret struct {
			Name string `yaml:"secretName"`
		}
	}
}

// release holds the rendered manifests by kind/name.
type release map[string]manifest

func render(t *testing.T, values string, more ...string) release {
	t.Helper()
	rendered := release{}
	documents := yaml.NewDecoder(strings.NewReader(run(t, "helm", append([]string{"template", "drover", chart, "--values", values}, more...)...)))
	for {
		var m manifest
		if err := documents.Decode(&m); errors.Is(err, io.EOF) {
			return rendered
		} else if err != nil {
			t.Fatal(err)
		}
		rendered[m.Kind+"/"+m.Metadata.Name] = m
	}
}

func (r release) spec(t *testing.T, kind string) string {
	t.Helper()
	m, ok := r[kind+"/drover"]
	if !ok {
		t.Fatalf("the chart renders no %s", kind)
	}
	text, err := yaml.Marshal(&m.Spec)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (r release) pod(t *testing.T) pod {
	t.Helper()
	return decode[struct{ Template struct{ Spec pod } }](t, r.spec(t, "Deployment")).Template.Spec
}

// secrets returns the Secrets that the value sets in testdata name.
func secrets(t *testing.T) map[string]map[string]string {
	t.Helper()
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	der, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	return map[string]map[string]string{
		"redis":     {"password": "sesame", "addrs": "redis://drover:sesame@127.0.0.1:6379"},
		"redis-tls": {"ca.crt": cert, "tls.crt": cert, "tls.key": key},
		"fleet":     {"shared": "a secret of good length"},
		"shop":      {"dsn": "postgres://shop:sesame@127.0.0.1/shop"},
		"web":       {"web.yml": "tls_server_config: {cert_file: tls.crt, key_file: tls.key}", "tls.crt": cert, "tls.key": key},
	}
}

// checkPod lays out the pod's volumes and variables as the kubelet would, and gives them to drover.
func checkPod(t *testing.T, r release) {
	t.Helper()
	spec, secrets, root := r.pod(t), secrets(t), t.TempDir()
	container := spec.Containers[0]
	reroot := strings.NewReplacer("/etc/drover/", root+"/etc/drover/", "/var/lib/", root+"/var/lib/").Replace
	volumes := map[string]map[string]string{}
	for _, volume := range spec.Volumes {
		volumes[volume.Name] = secrets[volume.Secret.Name]
		for key, encoded := range r["Secret/"+volume.Secret.Name].Data {
			text, _ := base64.StdEncoding.DecodeString(encoded) // drover refuses an empty one
			volumes[volume.Name] = map[string]string{key: string(text)}
		}
		if name := volume.ConfigMap.Name; name != "" {
			volumes[volume.Name] = r["ConfigMap/"+name].Data
		}
	}
	for _, mount := range container.Mounts {
		for name, text := range volumes[mount.Name] {
			write(t, filepath.Join(root, mount.Path, name), reroot(text))
		}
	}
	env := imageEnv(t)
	for _, variable := range container.Env {
		env = append(env, variable.Name+"="+secrets[variable.ValueFrom.Ref.Name][variable.ValueFrom.Ref.Key])
	}
	for i, arg := range container.Args {
		container.Args[i] = reroot(arg)
	}
	if checkAccepted(t, container.Args, env); !strings.Contains(strings.Join(container.Args, " "), "--kafka.secret-file=") {
		t.Error("the pod has no secret that outlasts it")
	}
}

func TestChartRendersPodsThatDroverAccepts(t *testing.T) {
	t.Parallel()
	var healthy, ready, port probe
	healthy.HTTPGet.Path, ready.HTTPGet.Path, port.TCPSocket.Port = "/-/healthy", "/-/ready", "http"
	for name, probes := range map[string][]probe{
		"minimal": {healthy, ready}, "secret-addrs": {healthy, ready}, "capture": {healthy, ready}, "everything": {port, port},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			values := "testdata/" + name + ".yaml"
			run(t, "helm", "lint", "--strict", chart, "--values", values)
			rendered := render(t, values)
			checkPod(t, rendered)
			container := rendered.pod(t).Containers[0]
			if diff := cmp.Diff(probes, []probe{container.Liveness, container.Readiness}); diff != "" {
				t.Errorf("probes (-want +got):\n%s", diff)
			}
		})
	}
}

func TestChartGrantsNetRawOnlyToCapture(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"minimal": "host network false, user 65532, {Add:[] Drop:[ALL]}",
		"capture": "host network true, user 0, {Add:[NET_RAW] Drop:[ALL]}",
	} {
		p := render(t, "testdata/"+name+".yaml").pod(t)
		if got := fmt.Sprintf("host network %t, user %d, %+v", p.HostNetwork, p.Security.User, p.Containers[0].Security.Capabilities); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestChartKeepsTheState(t *testing.T) {
	t.Parallel()
	for set, want := range map[string]string{
		"keys=masked":                    `claim "drover", made true`,
		"persistence=null,digest=null":   `claim "drover", made true`, // as after --reuse-values from a chart without them
		"capture.interface=any":          `claim "drover", made true`,
		"persistence.existingClaim=mine": `claim "mine", made false`,
		"persistence.enabled=false":      `claim "", made false`,
	} {
		rendered := render(t, "testdata/minimal.yaml", "--set", set)
		p, got := rendered.pod(t), "no volume"
		path := captures(t, `--storage.path=(\S+)`, strings.Join(p.Containers[0].Args, " "))[0]
		_, made := rendered["PersistentVolumeClaim/drover"]
		for _, mount := range p.Containers[0].Mounts {
			for _, volume := range p.Volumes {
				if volume.Name == mount.Name && strings.HasPrefix(path, mount.Path+"/") {
					got = fmt.Sprintf("claim %q, made %t", volume.Claim.Name, made)
				}
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", set, got, want)
		}
		captures(t, `(?s)replicas: 1\n.*type: (Recreate)`, rendered.spec(t, "Deployment"))
	}
	captures(t, `(?s)ReadWriteOnce.*"fast".*(2Gi)`, render(t, "testdata/everything.yaml").spec(t, "PersistentVolumeClaim"))
}

// runningWith returns a kubeconfig for a stand-in API server, in which the release runs with one volume.
func runningWith(t *testing.T, volume string) string {
	t.Helper()
	resources := func(version string, kinds ...string) string {
		for i, kind := range kinds {
			kinds[i] = fmt.Sprintf(`{"name": "%ss", "kind": %q, "namespaced": true}`, strings.ToLower(kind), kind)
		}
		return fmt.Sprintf(`{"groupVersion": %q, "resources": [%s]}`, version, strings.Join(kinds, ","))
	}
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/version":      `{"major": "1", "minor": "33", "gitVersion": "v1.33.0"}`,
		"/api":          `{"versions": ["v1"]}`,
		"/apis":         `{"groups": [{"name": "apps", "versions": [{"groupVersion": "apps/v1", "version": "v1"}]}]}`,
		"/api/v1":       resources("v1", "Secret", "ConfigMap", "Service", "PersistentVolumeClaim"),
		"/apis/apps/v1": resources("apps/v1", "Deployment"),
		"/apis/apps/v1/namespaces/default/deployments/drover": `{"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": {"spec": {"volumes": [` + volume + `]}}}}`,
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, body)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return write(t, filepath.Join(t.TempDir(), "kubeconfig"),
		`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+server.URL+`"}}]}`)
}

func TestAnUpgradeNeitherAddsNorDropsAClaimUnasked(t *testing.T) {
	t.Parallel()
	const logs = `{"name": "logs", "persistentVolumeClaim": {"claimName": "logs"}}`
	for _, c := range []struct {
		volume, set string
		want        bool
	}{
		{logs, "keys=masked", false},
		{logs, "persistence=null", false},
		{logs, "persistence.enabled=true", true},
		{logs, "persistence.storageClass=fast", true},
		{`{"name": "drover-state", "emptyDir": {}}`, "keys=masked", false},
		{`{"name": "drover-state", "persistentVolumeClaim": {"claimName": "drover"}}`, "keys=masked", true},
	} {
		rendered := render(t, "testdata/minimal.yaml", "--set", c.set, "--dry-run=server", "--disable-openapi-validation", "--take-ownership",
			"--kubeconfig", runningWith(t, c.volume))
		_, made := rendered["PersistentVolumeClaim/drover"]
		if used := strings.Contains(rendered.spec(t, "Deployment"), "claimName"); made != c.want || used != c.want {
			t.Errorf("%s, with %s: claim made %t and used %t, want %t", c.volume, c.set, made, used, c.want)
		}
	}
}

func TestNotesSayWhatBecomesOfTheState(t *testing.T) {
	t.Parallel()
	for set, want := range map[string]string{"keys=masked": "stays pending", "persistence.enabled=false": "lost with the pod"} {
		captures(t, `(?s)NOTES:.*(`+want+`)`, run(t, "helm", "install", "drover", chart, "--dry-run=client", "--values", "testdata/minimal.yaml", "--set", set))
	}
}

func TestChartCarriesRulesAndDashboardsUnchanged(t *testing.T) {
	t.Parallel()
	rendered := render(t, "testdata/everything.yaml")
	rules := rendered.spec(t, "PrometheusRule")
	run(t, "promtool", "check", "rules", write(t, filepath.Join(t.TempDir(), "rules.yml"), rules))
	if diff := cmp.Diff(decode[any](t, read(t, rulesFile)), decode[any](t, rules)); diff != "" {
		t.Errorf("rules (-source +chart):\n%s", diff)
	}
	want := map[string]string{
		"drover-overview.json": read(t, "../dashboards/overview.json"),
		"drover-pattern.json":  read(t, "../dashboards/pattern.json"),
	}
	if diff := cmp.Diff(want, rendered["ConfigMap/drover-dashboards"].Data); diff != "" {
		t.Errorf("dashboards (-source +chart):\n%s", diff)
	}
}

func TestServiceMonitorFindsTheService(t *testing.T) {
	t.Parallel()
	rendered := render(t, "testdata/everything.yaml")
	monitor := decode[struct {
		JobLabel string `yaml:"jobLabel"`
		Selector struct {
			Labels map[string]string `yaml:"matchLabels"`
		}
		Endpoints []struct {
			Port, Interval, Scheme string
			Relabelings            []map[string]string
		}
	}](t, rendered.spec(t, "ServiceMonitor"))
	labels := rendered["Service/drover"].Metadata.Labels
	for name, value := range monitor.Selector.Labels {
		if labels[name] != value {
			t.Errorf("the Service lacks %s=%s", name, value)
		}
	}
	if job := labels[monitor.JobLabel]; job != "drover" {
		t.Errorf("the job is %q, want drover", job)
	}
	port := decode[struct{ Ports []struct{ Name string } }](t, rendered.spec(t, "Service")).Ports[0].Name
	want := "[{" + port + " 15s https [map[action:replace replacement:drover.default:10073 targetLabel:instance] map[action:labeldrop regex:pod]]}]"
	if got := fmt.Sprint(monitor.Endpoints); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"keys=masked": "no server to watch",
		"redis.addrs={redis://:sesame@127.0.0.1}":                   "holds a password",
		"redis.addrs={127.0.0.1:6379},redis.addrsFrom.secret=redis": "not both",
		"redis.addrs={127.0.0.1:6379},secretEnv.DSN.secret=shop":    "secretEnv.DSN needs a key",
	} {
		out, err := exec.CommandContext(t.Context(), testenv.Tool(t, "helm"), "template", chart, "--set", values).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "sesame") {
			t.Errorf("%s: got %v, want a failure with %q and no password:\n%s", values, err, want, out)
		}
	}
}
