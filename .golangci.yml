version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After)$
          msg: the rule book has no clock
    depguard:
      rules:
        api:
          files: ["**/api/**", "!$test"]
          deny:
            - pkg: github.com/leasefence/leasefence/internal
              desc: api is public and shared by both halves
        rule-book:
          files: ["**/internal/lease/**", "!$test"]
          list-mode: strict
          allow: [cmp$, fmt$, iter$, slices$, strconv$, strings$, time$, github.com/leasefence/leasefence/api$]
        stores:
          files: ["**/internal/store/**", "!$test"]
          deny:
            - {pkg: github.com/leasefence/leasefence/internal/service, desc: the service imports the stores}
            - {pkg: github.com/leasefence/leasefence/internal/httpapi, desc: HTTP imports the service}
        service:
          files: ["**/internal/service/**", "!$test"]
          deny:
            - {pkg: github.com/leasefence/leasefence/internal/httpapi, desc: HTTP imports the service}
            - {pkg: github.com/leasefence/leasefence/internal/store/embedded, desc: the service knows only the store interface}
            - {pkg: github.com/leasefence/leasefence/internal/store/redis, desc: the service knows only the store interface}
        service-half:
          files: ["**/internal/store/**", "**/internal/service/**", "**/internal/httpapi/**", "**/internal/server/**", "**/internal/auth/**", "!$test"]
          deny:
            - {pkg: github.com/leasefence/leasefence/internal/agent, desc: the two halves share only api}
            - {pkg: github.com/leasefence/leasefence/internal/guard, desc: the two halves share only api}
            - {pkg: github.com/leasefence/leasefence/internal/harness, desc: the two halves share only api}
            - {pkg: github.com/leasefence/leasefence/internal/cli, desc: only main imports the commands}
        agent-half:
          files: ["**/internal/guard/**", "**/internal/agent/**", "**/internal/harness/**", "!$test"]
          deny:
            - {pkg: github.com/leasefence/leasefence/internal/lease, desc: the two halves share only api}
            - {pkg: github.com/leasefence/leasefence/internal/store, desc: the two halves share only api}
            - {pkg: github.com/leasefence/leasefence/internal/service, desc: the two halves share only api}
            - {pkg: github.com/leasefence/leasefence/internal/server, desc: the two halves share only api}
            - {pkg: github.com/leasefence/leasefence/internal/httpapi, desc: the two halves share only api}
            - {pkg: github.com/leasefence/leasefence/internal/auth, desc: the two halves share only api}
            - {pkg: github.com/leasefence/leasefence/internal/cli, desc: only main imports the commands}
        guards:
          files: ["**/internal/guard/**", "!$test"]
          deny:
            - {pkg: github.com/leasefence/leasefence/internal/agent, desc: the agent imports the guards}
            - {pkg: github.com/leasefence/leasefence/internal/harness, desc: harness fronts import the agent}
            - {pkg: github.com/leasefence/leasefence/api/client, desc: a guard's check holds without the service}
        agent:
          files: ["**/internal/agent/**", "!$test"]
          deny:
            - {pkg: github.com/leasefence/leasefence/internal/harness, desc: harness fronts import the agent}
        viper:
          files: ["$all", "!**/internal/config/**"]
          deny:
            - {pkg: github.com/spf13/viper, desc: internal/config is the only user of viper}
        test-kit:
          files: ["$all", "!$test", "!**/internal/testkit/**", "!**/internal/store/storetest/**"]
          deny:
            - {pkg: github.com/leasefence/leasefence/internal/testkit, desc: only tests start test programs}
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: ^internal/lease/

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
