# shellcheck shell=sh
# The reverse proxies that the manual has snippets for.

debian_packages nginx-light caddy
