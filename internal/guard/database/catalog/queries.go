package catalog

import (
	"github.com/leasefence/leasefence/internal/migration"
)

// Sealers are the PostgreSQL roles that were given the fence's table, or own it.
const Sealers = `SELECT (aclexplode(COALESCE(f.relacl, acldefault('r', f.relowner)))).grantee FROM pg_class f
	WHERE f.relname = 'agent_fence' AND f.relnamespace = to_regnamespace('leasefence')`

// ProjectRoles are the roles that migrate this project: the one at hand with those
// whose rights it has, the database's owner, and whoever may seal.
const ProjectRoles = `SELECT r.oid FROM pg_roles r WHERE r.rolname IN (current_user, 'pg_database_owner')
	OR pg_has_role(r.oid, 'USAGE') AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)
	OR r.oid = (SELECT datdba FROM pg_database WHERE datname = current_database())
	OR EXISTS (SELECT FROM (` + Sealers + `) s WHERE CASE WHEN s.grantee = 0 THEN false
		ELSE s.grantee = r.oid OR pg_has_role(s.grantee, r.oid, 'USAGE') AND NOT (SELECT rolsuper FROM pg_roles WHERE oid = s.grantee) END)`

// ProjectSchema is false of a schema n that someone else migrates, as a host does
// with its own: that role owns the schema, or a version table in it.
const ProjectSchema = `(n.nspname = 'public' OR n.nspname = ANY (current_schemas(false)) OR n.nspowner IN (` + ProjectRoles + `)
	AND NOT EXISTS (SELECT FROM pg_class v WHERE v.relnamespace = n.oid AND v.relname IN ('schema_migrations', 'migrations')
		AND v.relowner NOT IN (` + ProjectRoles + `)))`

const pgCatalog = `WITH schemas AS MATERIALIZED (SELECT n.oid, n.nspname FROM pg_namespace n
		WHERE n.nspname !~ '^(leasefence|information_schema|pg_.*)$' AND ` + ProjectSchema + `),
	t AS (SELECT c.oid, CASE n.nspname WHEN 'public' THEN c.relname::text ELSE n.nspname || '.' || c.relname END AS name
		FROM pg_class c JOIN schemas n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p'))
	SELECT 'table', t.name, '', '' FROM t
	UNION ALL SELECT 'column', t.name, a.attname::text, format_type(a.atttypid, a.atttypmod) || CASE WHEN a.attnotnull THEN ' NOT NULL' ELSE '' END
		|| CASE WHEN a.attidentity <> '' THEN ' IDENTITY' ELSE '' END || COALESCE(' DEFAULT ' || pg_get_expr(d.adbin, d.adrelid), '')
		FROM t JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
		LEFT JOIN pg_attrdef d ON d.adrelid = t.oid AND d.adnum = a.attnum
	UNION ALL SELECT 'index', t.name, c.relname::text, CASE WHEN i.indisunique THEN 'UNIQUE ' ELSE '' END
		|| COALESCE(substring(pg_get_indexdef(i.indexrelid) FROM ' USING (.*)$'), '') || CASE WHEN i.indisvalid THEN '' ELSE ' INVALID' END
		FROM t JOIN pg_index i ON i.indrelid = t.oid JOIN pg_class c ON c.oid = i.indexrelid
		WHERE NOT EXISTS (SELECT FROM pg_constraint k WHERE k.conindid = i.indexrelid AND k.conrelid = t.oid AND k.contype IN ('p', 'u', 'x'))
	UNION ALL SELECT 'constraint', t.name, k.conname::text, COALESCE(pg_get_constraintdef(k.oid), '')
		FROM t JOIN pg_constraint k ON k.conrelid = t.oid WHERE k.contype <> 'n'
	UNION ALL SELECT 'trigger', t.name, g.tgname::text, pg_get_triggerdef(g.oid)
		FROM t JOIN pg_trigger g ON g.tgrelid = t.oid WHERE NOT g.tgisinternal AND g.tgname !~ '^leasefence_'
	UNION ALL SELECT 'policy', t.name, p.polname::text, concat_ws(' ', pg_get_expr(p.polqual, t.oid), pg_get_expr(p.polwithcheck, t.oid))
		FROM t JOIN pg_policy p ON p.polrelid = t.oid
	UNION ALL SELECT o.kind, CASE n.nspname WHEN 'public' THEN '' ELSE n.nspname || '.' END || o.name, '', o.definition FROM schemas n JOIN (
		SELECT 'view' AS kind, oid, relnamespace AS home, relname::text AS name, COALESCE(pg_get_viewdef(oid), '') AS definition
			FROM pg_class WHERE relkind IN ('v', 'm') AND oid >= 16384
		UNION ALL SELECT 'function', oid, pronamespace, proname || '(' || oidvectortypes(proargtypes) || ')', prosrc FROM pg_proc WHERE oid >= 16384
		UNION ALL SELECT 'type', y.oid, y.typnamespace, y.typname::text, string_agg(e.enumlabel, ', ' ORDER BY e.enumsortorder)
			FROM pg_type y JOIN pg_enum e ON e.enumtypid = y.oid GROUP BY 2, 3, 4
		) o ON o.home = n.oid WHERE NOT EXISTS (SELECT FROM pg_depend d WHERE d.objid = o.oid AND d.deptype = 'e')`

// mysqlCatalog casts to bytes, since the views' collations do not mix. MySQL names a
// check within its schema and MariaDB within its table, so only the latter joins on that.
const mysqlCatalog = `SELECT * FROM (
	SELECT 'table' AS kind, CAST(table_name AS BINARY) AS owner, CAST('' AS BINARY) AS name, CAST('' AS BINARY) AS definition
		FROM information_schema.tables WHERE table_schema = DATABASE()
	UNION ALL SELECT 'column', CAST(table_name AS BINARY), CAST(column_name AS BINARY), CAST(CONCAT_WS(' ', column_type,
		IF(is_nullable = 'NO', 'NOT NULL', NULL), CONCAT('DEFAULT ', NULLIF(column_default, 'NULL')), extra) AS BINARY)
		FROM information_schema.columns WHERE table_schema = DATABASE()
	UNION ALL SELECT 'index', CAST(table_name AS BINARY), CAST(index_name AS BINARY), CAST(CONCAT(IF(MIN(non_unique) = 0, 'UNIQUE (', '('),
		GROUP_CONCAT(COALESCE(column_name, 'an expression') ORDER BY seq_in_index SEPARATOR ', '), ')') AS BINARY)
		FROM information_schema.statistics WHERE table_schema = DATABASE() GROUP BY table_name, index_name
	UNION ALL SELECT 'constraint', CAST(table_name AS BINARY), CAST(constraint_name AS BINARY), CAST(CONCAT('FOREIGN KEY (',
		GROUP_CONCAT(column_name ORDER BY ordinal_position SEPARATOR ', '), ') REFERENCES ', MIN(referenced_table_name), ' (',
		GROUP_CONCAT(referenced_column_name ORDER BY ordinal_position SEPARATOR ', '), ')') AS BINARY)
		FROM information_schema.key_column_usage WHERE table_schema = DATABASE() AND referenced_table_name IS NOT NULL GROUP BY table_name, constraint_name
	UNION ALL SELECT 'trigger', CAST(event_object_table AS BINARY), CAST(trigger_name AS BINARY), CAST(action_statement AS BINARY)
		FROM information_schema.triggers WHERE trigger_schema = DATABASE()
	UNION ALL SELECT 'function', CAST(routine_name AS BINARY), CAST('' AS BINARY), CAST(COALESCE(routine_definition, '') AS BINARY)
		FROM information_schema.routines WHERE routine_schema = DATABASE()
	/*M!100222 UNION ALL SELECT 'constraint', CAST(table_name AS BINARY), CAST(constraint_name AS BINARY), CAST(CONCAT('CHECK (', check_clause, ')') AS BINARY)
		FROM information_schema.check_constraints WHERE constraint_schema = DATABASE() */
	/*!80016 UNION ALL SELECT 'constraint', CAST(t.table_name AS BINARY), CAST(t.constraint_name AS BINARY), CAST(CONCAT('CHECK ', c.check_clause) AS BINARY)
		FROM information_schema.table_constraints t JOIN information_schema.check_constraints c USING (constraint_schema, constraint_name)
		WHERE t.constraint_schema = DATABASE() AND t.constraint_type = 'CHECK' */
	) objects WHERE LEFT(owner, 11) <> 'leasefence_'`

// sqliteCatalog finds checks in the table's text, the only place that has them.
const sqliteCatalog = `WITH t AS (SELECT name, sql FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%'
		AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'leasefence_*')
	SELECT 'table', t.name, '', '' FROM t
	UNION ALL SELECT 'column', t.name, c.name, c.type || iif(c."notnull", ' NOT NULL', '') || iif(c.pk, ' PRIMARY KEY', '') || COALESCE(' DEFAULT ' || c.dflt_value, '')
		FROM t, pragma_table_xinfo(t.name) c
	UNION ALL SELECT 'index', t.name, i.name, iif(i."unique", 'UNIQUE (', '(')
		|| (SELECT group_concat(COALESCE(name, 'an expression'), ', ') FROM pragma_index_info(i.name)) || iif(i.partial, ') PARTIAL', ')')
		FROM t, pragma_index_list(t.name) i WHERE i.origin <> 'pk'
	UNION ALL SELECT 'constraint', t.name, 'FOREIGN KEY (' || group_concat(k."from", ', ') || ')', 'REFERENCES ' || k."table" || ' ON DELETE ' || k.on_delete
		FROM t, pragma_foreign_key_list(t.name) k GROUP BY t.name, k.id
	UNION ALL SELECT type, tbl_name, iif(type = 'view', '', name), sql FROM sqlite_master WHERE type IN ('view', 'trigger')
	UNION ALL SELECT 'checks', t.name, '', t.sql FROM t WHERE t.sql LIKE '%CHECK%'`

var objectsQuery = map[migration.Dialect]string{migration.Postgres: pgCatalog, migration.MySQL: mysqlCatalog, migration.SQLite: sqliteCatalog}

// tablesQuery gives tables by their bare names, by their names as written in SQL, and with
// PostgreSQL's letters for their kind and persistence. There it gives those of the names $1.
var tablesQuery = map[migration.Dialect]string{
	migration.Postgres: `SELECT relname, concat(relnamespace::regnamespace, '.', quote_ident(relname)), concat(relkind, relpersistence)
		FROM pg_class WHERE relname = ANY ($1::name[])`,
	migration.MySQL: "SELECT table_name, CONCAT('`', REPLACE(table_name, '`', '``'), '`'), 'rp' FROM information_schema.tables " +
		"WHERE table_schema = DATABASE()",
	migration.SQLite: `SELECT name, '"' || replace(name, '"', '""') || '"', 'rp' FROM sqlite_master WHERE type = 'table'`,
}

const pgIsProjects = `SELECT ` + ProjectSchema + ` FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE format('%I.%I', n.nspname, c.relname) = ? AND c.relname = ?`
