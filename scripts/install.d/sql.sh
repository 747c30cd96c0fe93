# shellcheck shell=sh
# The migration tools and drivers that internal/e2e/tools runs through the session proxy.

debian_packages alembic python3-django python3-psycopg2 mariadb-client
npm ci --prefix internal/e2e/tools/testdata --no-audit --no-fund
