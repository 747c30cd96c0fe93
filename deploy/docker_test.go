package deploy

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/leasefence/leasefence/internal/testkit"
)

// instructions returns the arguments of each such instruction in the image's last stage.
func instructions(t *testing.T, name string) (found []string) {
	text := strings.ReplaceAll(read(t, "Dockerfile"), "\\\n", "")
	for line := range strings.Lines(text[strings.LastIndex(text, "\nFROM ")+1:]) {
		if rest, ok := strings.CutPrefix(line, name+" "); ok {
			found = append(found, strings.TrimSpace(rest))
		}
	}
	if len(found) == 0 {
		t.Fatalf("the Dockerfile has no %s", name)
	}
	return found
}

func execForm(t *testing.T, instruction string) (args []string) {
	_, list, _ := strings.Cut(instruction, "[")
	must(t, json.Unmarshal([]byte("["+list), &args))
	return args
}

// image returns what a container of the image runs, given these variables.
func image(t *testing.T, env ...string) program {
	return program{
		args: append(execForm(t, instructions(t, "ENTRYPOINT")[0]), execForm(t, instructions(t, "CMD")[0])...),
		env:  append(instructions(t, "ENV"), env...),
	}
}

func strs(list gjson.Result) (values []string) {
	for _, item := range list.Array() {
		values = append(values, item.String())
	}
	return values
}

func isRoot(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	return name == "" || name == "0" || name == "root"
}

func TestTheImagesSettingsServeFromItsVolume(t *testing.T) {
	t.Parallel()
	if user := instructions(t, "USER")[0]; isRoot(user) {
		t.Errorf("the image runs as %q", user)
	}
	m, service := newMachine(t), image(t)
	if listen, port := service.getenv("LEASEFENCE_LISTEN"), instructions(t, "EXPOSE")[0]; listen != ":"+port {
		t.Errorf("the image listens on %s and exposes %s", listen, port)
	}
	volume := instructions(t, "VOLUME")[0]
	m.mkdir(volume)
	m.mkdir("/etc/leasefence")
	m.checkService(service, nil)
	if files, _ := os.ReadDir(m.root + volume); len(files) == 0 {
		t.Errorf("the store is not in the volume %s", volume)
	}

	probe := execForm(t, instructions(t, "HEALTHCHECK")[0])
	u, err := url.Parse(probe[len(probe)-1])
	must(t, err)
	m.startService(service)
	if ":"+u.Port() != service.getenv("LEASEFENCE_LISTEN") || !answers(m.url()+u.Path)() {
		t.Errorf("the health check's %s would not answer", u)
	}
}

func TestTheImageIsBuiltFromAllThatTheBinaryNeeds(t *testing.T) {
	t.Parallel()
	release := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, "../go.mod"))[1]
	if !strings.Contains(read(t, "Dockerfile"), " golang:"+release+"-") {
		t.Errorf("the Dockerfile does not build with go.mod's Go %s", release)
	}
	included := strings.Split(read(t, "../.dockerignore"), "\n")
	const format = `{{if and .Module .Module.Main}}{{slice .ImportPath (len .Module.Path)}}{{end}}`
	packages := strings.Fields(output(t, command(nil, "go", "list", "-deps", "-f", format, "../cmd/leasefence")))
	if len(packages) == 0 {
		t.Fatal("go list names none of this module's packages")
	}
	for _, path := range append(packages, "/go.mod", "/go.sum") {
		if top := strings.Split(path, "/")[1]; !slices.Contains(included, "!"+top) {
			t.Errorf(".dockerignore keeps out %s", path)
		}
	}
}

// composeConfig is the arguments of `docker compose config`, which needs no engine.
func composeConfig(t *testing.T) []string {
	compose := testkit.Program(t, "Compose", "docker-compose", "docker-compose", "/usr/lib*/docker/cli-plugins/docker-compose")
	return []string{compose, "--env-file", os.DevNull, "--file", "compose.yaml", "config", "--format", "json"}
}

func composeServices(t *testing.T) gjson.Result {
	return gjson.Get(output(t, command([]string{"REDIS_PASSWORD=" + redisPassword}, composeConfig(t)...)), "services")
}

func composeEnv(service gjson.Result) (env []string) {
	for name, value := range service.Get("environment").Map() {
		env = append(env, name+"="+value.String())
	}
	return env
}

func TestComposeHasNoDefaultPassword(t *testing.T) {
	t.Parallel()
	refused(t, command([]string{"REDIS_PASSWORD="}, composeConfig(t)...), "deploy/.env")
}

func TestComposeConfinesEveryContainer(t *testing.T) {
	t.Parallel()
	services := composeServices(t)
	for name, s := range services.Map() {
		if isRoot(s.Get("user").String()) || !s.Get("read_only").Bool() || s.Get("cap_drop.0").String() != "ALL" {
			t.Errorf("%s runs as root, can write to its image, or keeps capabilities", name)
		}
		for _, port := range s.Get("ports").Array() {
			if name == "redis" || port.Get("host_ip").String() != "127.0.0.1" {
				t.Errorf("%s publishes %s", name, port)
			}
		}
		for _, source := range strs(s.Get(`volumes.#(type=="bind")#.source`)) {
			_, err := os.Stat(source)
			must(t, err)
		}
	}
	build := services.Get("leasefence.build")
	_, err := os.Stat(filepath.Join(build.Get("context").String(), build.Get("dockerfile").String()))
	must(t, err)
}

func TestComposesSettingsServeFromADurableRedis(t *testing.T) {
	t.Parallel()
	m, services := newMachine(t), composeServices(t)
	service, redis := services.Get("leasefence"), services.Get("redis")
	for _, volume := range append(service.Get("volumes").Array(), redis.Get("volumes").Array()...) {
		if target := volume.Get("target").String(); volume.Get("type").String() == "bind" {
			m.mount(target, read(t, volume.Get("source").String()))
		} else {
			m.mkdir(target)
		}
	}
	m.checkServiceOnRedis(image(t, composeEnv(service)...),
		program{strs(redis.Get("command")), composeEnv(redis)}, strs(redis.Get("healthcheck.test"))[1:])
}
