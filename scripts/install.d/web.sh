# shellcheck shell=sh
# The accessibility check that the tests run on the web page.

npm ci --prefix internal/service/httpapi/web --no-audit --no-fund
