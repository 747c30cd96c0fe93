version: 1
namespace: billing
remote: upstream
resources:
  - name: db/migrations
    database:
      url_env: DATABASE_URL
      dir: db/sql
  - name: docs/café.md
  - name: git:feat
