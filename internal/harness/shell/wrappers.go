package shell

import (
	"slices"
	"strings"
)

// wrapper is a program that runs its remaining arguments as a command.
type wrapper struct {
	// verbs are the subcommands that do so, if it has any.
	verbs string
	// valued are its options that take a value.
	valued string
	// chdir are those of them that name the folder in which the command starts.
	chdir string
	// skip counts its own operands, such as a duration.
	skip int
	// after are the words that the command follows, where one is given.
	after string
	// plugins, if it has any, are the only programs that it runs.
	plugins string
	// elsewhere is true if the command sees other files, as in a container.
	elsewhere bool
}

const (
	nodeOptions = "-p -w -C -F --package --prefix --workspace --dir --cwd --filter"
	containers  = "-e -f -p -u -v -w --env --env-file --file --name --profile --project-name --project-directory --user --volume --workdir " +
		"-l --label --mount --network --platform --publish"
)

var wrappers = map[string]wrapper{
	"builtin": {}, "busybox": {}, "chronic": {}, "nocorrect": {}, "noglob": {}, "nohup": {}, "setsid": {}, "unbuffer": {},
	"caffeinate": {valued: "-t -w"},
	"doas":       {valued: "-u"},
	"env":        {valued: "-u -C --unset --chdir", chdir: "-C --chdir"},
	"watch":      {valued: "-n --interval"},
	"exec":       {valued: "-a"},
	"flock":      {valued: "-w -E --timeout", skip: 1},
	"ionice":     {valued: "-c -n"},
	"nice":       {valued: "-n --adjustment"},
	"stdbuf":     {valued: "-i -o -e"},
	"sudo":       {valued: "-C -D -g -h -p -R -r -T -t -U -u --user --group --chdir", chdir: "-D --chdir"},
	"time":       {valued: "-f -o --format --output"},
	"timeout":    {valued: "-k -s --kill-after --signal", skip: 1},

	"npx": {valued: nodeOptions}, "bunx": {valued: nodeOptions}, "pnpx": {valued: nodeOptions},
	"npm": {verbs: "exec x", valued: nodeOptions}, "bun": {verbs: "x", valued: nodeOptions},
	"pnpm": {verbs: "exec dlx", valued: nodeOptions}, "yarn": {verbs: "exec dlx", valued: nodeOptions},
	"uv":  {verbs: "run", valued: "-p --python --with --project --directory --env-file --extra --group --package"},
	"uvx": {valued: "-p --python --with --from"}, "poetry": {verbs: "run", valued: "-C -P --directory"},
	"pipenv": {verbs: "run"}, "pipx": {verbs: "run"}, "pdm": {verbs: "run"}, "hatch": {verbs: "run"},
	"conda": {verbs: "run", valued: "-n -p --name"}, "bundle": {verbs: "exec"}, "spring": {}, "corepack": {},
	"go": {verbs: "run tool", valued: "-tags"}, "cargo": {plugins: "sqlx"},
	"sail": {plugins: "artisan php npm npx"}, "symfony": {plugins: "console php"},
	"rye": {verbs: "run"}, "pixi": {verbs: "run", valued: "-e --environment"}, "devbox": {verbs: "run"},
	"mamba": {verbs: "run", valued: "-n -p --name"}, "micromamba": {verbs: "run", valued: "-n -p --name"},
	"asdf": {verbs: "exec"}, "rbenv": {verbs: "exec"}, "pyenv": {verbs: "exec"},
	"nix": {verbs: "develop shell", after: "-c --command"}, "nix-shell": {after: "--run --command"},
	"script": {after: "-c -qc -qec --command"}, "su": {after: "-c --command"},
	"pwsh": {after: "-c -command -Command"}, "powershell": {after: "-c -command -Command"}, "cmd": {after: "/c /C"},
	"tmux": {verbs: "new new-session new-window", valued: "-c -n -s -t"},

	"cross-env": {}, "env-cmd": {valued: "-f -e"}, "direnv": {verbs: "exec", skip: 1}, "railway": {verbs: "run"},
	"dotenv":  {valued: "-e -f -v", after: "--"},
	"dotenvx": {verbs: "run", after: "--"}, "doppler": {verbs: "run", after: "--"}, "infisical": {verbs: "run", after: "--"},
	"op": {verbs: "run", after: "--"}, "mise": {verbs: "exec x", after: "--"}, "aws-vault": {verbs: "exec", skip: 1, after: "--"},

	"docker":         {verbs: "exec run", valued: containers, skip: 1, elsewhere: true},
	"kubectl":        {verbs: "exec", valued: "-n --namespace --context", after: "--", elsewhere: true},
	"docker-compose": {verbs: "exec run", valued: containers, skip: 1, elsewhere: true},
}

// unwrap returns the command that a wrapper runs.
func unwrap(args []string) (_ wrapper, inner []string, ok bool) {
	name, rest := program(args[0]), args[1:]
	if name = strings.Replace(name, "podman", "docker", 1); name == "docker" && len(rest) > 0 && rest[0] == "compose" {
		name, rest = "docker-compose", rest[1:]
	}
	known, ok := wrappers[name]
	if !ok || (known.plugins != "" && (len(rest) == 0 || !among(rest[0], known.plugins))) {
		return known, nil, false
	}
	if known.verbs != "" {
		if _, rest = leadingOptions(rest, known.valued); len(rest) == 0 || !among(rest[0], known.verbs) {
			return known, nil, false
		}
		rest = rest[1:]
	}
	if end := slices.IndexFunc(rest, func(arg string) bool { return among(arg, known.after) }); end >= 0 {
		return known, rest[end+1:], true
	}
	_, rest = leadingOptions(rest, known.valued)
	return known, rest[min(known.skip, len(rest)):], true
}
