package deploy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/leasefence/leasefence/internal/testkit"
)

// objects returns what `kubectl apply -k` would send, as a JSON array.
func objects(t *testing.T) gjson.Result {
	kustomize := testkit.Program(t, "Kubernetes", "kustomize", "kustomize")
	var all []any
	for document := range strings.SplitSeq(output(t, command(nil, kustomize, "build", ".")), "\n---\n") {
		var object any
		must(t, yaml.Unmarshal([]byte(document), &object))
		all = append(all, object)
	}
	data, err := json.Marshal(all)
	must(t, err)
	return gjson.ParseBytes(data)
}

// pod does for a workload's container what a kubelet would: it makes its
// volumes, and expands $(NAME) in its variables and arguments.
func (m *machine) pod(all gjson.Result, kind string) (container gjson.Result, p program) {
	spec := all.Get(`#(kind=="` + kind + `").spec.template.spec`)
	container = spec.Get("containers.0")
	for _, mount := range container.Get("volumeMounts").Array() {
		path := mount.Get("mountPath").String()
		m.mkdir(path)
		if name := spec.Get(`volumes.#(name==` + mount.Get("name").Raw + `).configMap.name`); name.Exists() {
			for file, content := range all.Get(`#(metadata.name==` + name.Raw + `).data`).Map() {
				m.mount(filepath.Join(path, file), content.String())
			}
		}
	}
	var pairs []string
	expand := func(s string) string { return strings.NewReplacer(pairs...).Replace(s) }
	for _, variable := range container.Get("env").Array() {
		name, value := variable.Get("name").String(), expand(variable.Get("value").String())
		if ref := variable.Get("valueFrom.secretKeyRef"); ref.Get("name").String() == "redis" && ref.Get("key").String() == "password" {
			value = redisPassword
		}
		p.env, pairs = append(p.env, name+"="+value), append(pairs, "$("+name+")", value)
	}
	for _, arg := range strs(container.Get("args")) {
		p.args = append(p.args, expand(arg))
	}
	return container, p
}

func TestKubernetesSettingsServeFromADurableRedis(t *testing.T) {
	t.Parallel()
	m, all := newMachine(t), objects(t)
	container, settings := m.pod(all, "Deployment")
	redisContainer, redis := m.pod(all, "StatefulSet")
	service := image(t, settings.env...)
	m.checkServiceOnRedis(service, redis, strs(redisContainer.Get("readinessProbe.exec.command")))

	m.startService(service)
	for _, name := range []string{"livenessProbe", "readinessProbe"} {
		probe := container.Get(name + ".httpGet")
		port := container.Get(`ports.#(name==` + probe.Get("port").Raw + `).containerPort`).String()
		if ":"+port != service.getenv("LEASEFENCE_LISTEN") || !answers(m.url()+probe.Get("path").String())() {
			t.Errorf("the %s %s would fail", name, probe)
		}
	}
}

func TestAnAPIServerTakesEveryObjectUnderTheRestrictedPolicy(t *testing.T) {
	t.Parallel()
	all, send := objects(t), startAPIServer(t)
	if level := all.Get(`#(kind=="Namespace").metadata.labels.pod-security\.kubernetes\.io/warn`).String(); level != "restricted" {
		t.Fatalf("the namespace warns at the level %q, so an unconfined pod would pass", level)
	}
	for _, object := range all.Array() {
		path := "/apis/" + object.Get("apiVersion").String()
		if path == "/apis/v1" {
			path = "/api/v1"
		}
		if namespace := object.Get("metadata.namespace"); namespace.Exists() {
			path += "/namespaces/" + namespace.String()
		}
		path += "/" + strings.Replace(strings.ToLower(object.Get("kind").String())+"s", "policys", "policies", 1)
		if status, warnings, body := send(http.MethodPost, path+"?fieldValidation=Strict", object.Raw); status != http.StatusCreated || len(warnings) > 0 {
			t.Errorf("POST %s: %d %q %.1000s", path, status, warnings, body)
		}
	}
}

// startAPIServer runs a control plane that has no nodes, and so starts no pod.
func startAPIServer(t *testing.T) func(method, path, body string) (status int, warnings []string, reply string) {
	apiServer := testkit.Program(t, "Kubernetes", "kube-apiserver", "kube-apiserver")
	etcd := testkit.Program(t, "Kubernetes", "etcd-server", "etcd")
	dir, port, token := t.TempDir(), freePort(t), rand.Text()

	store, peer := "http://127.0.0.1:"+freePort(t), "http://127.0.0.1:"+freePort(t)
	await(t, testkit.Start(t, command(nil, etcd, "--data-dir", dir+"/etcd", "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)), answers(store+"/health"))

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	must(t, os.WriteFile(dir+"/key", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600))
	must(t, os.WriteFile(dir+"/tokens", []byte(token+",test,test,system:masters\n"), 0o600))
	server := testkit.Start(t, command(nil, apiServer, "--etcd-servers", store, "--cert-dir", dir, "--token-auth-file", dir+"/tokens",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=test",
		"--service-account-key-file", dir+"/key", "--service-account-signing-key-file", dir+"/key"))

	roots := x509.NewCertPool()
	await(t, server, func() bool { return strings.Contains(server.Output(), "Serving securely") })
	roots.AppendCertsFromPEM([]byte(read(t, dir+"/apiserver.crt")))
	c := &http.Client{Timeout: testkit.Patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	send := func(method, path, body string) (int, []string, string) {
		request, err := http.NewRequestWithContext(t.Context(), method, "https://127.0.0.1:"+port+path, strings.NewReader(body))
		must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
		reply, err := c.Do(request)
		must(t, err)
		defer func() { _ = reply.Body.Close() }()
		data, err := io.ReadAll(reply.Body)
		must(t, err)
		return reply.StatusCode, reply.Header.Values("Warning"), string(data)
	}
	await(t, server, func() bool {
		status, _, _ := send(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
	return send
}
