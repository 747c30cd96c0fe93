package testdb

import (
	"fmt"
	"net/url"
)

// Name is the name of a database on a server.
func (db *DB) Name() string { return db.parsed().Path[1:] }

// CAFile is the certificate that the database's server shows.
func (db *DB) CAFile() string {
	if db.Kind == KindMariaDB {
		return mariadb.path("cert.pem")
	}
	return postgres.path("cert.pem")
}

// Ordinary makes a user such as a managed host gives out, and returns its URL. It
// owns this database, may create others whose names start with this one's, and has
// no right over other users' sessions. On PostgreSQL it logs in with SCRAM.
func (db *DB) Ordinary() string {
	db.tb.Helper()
	u, name := db.parsed(), newName("user")
	if db.Kind == KindMariaDB {
		db.Exec(fmt.Sprintf("GRANT ALL ON `%s%%`.* TO %s@'127.0.0.1' IDENTIFIED BY '%s'", db.Name(), name, Password))
	} else {
		db.Exec(fmt.Sprintf(`SET LOCAL password_encryption = 'scram-sha-256'; CREATE ROLE %[1]s LOGIN CREATEDB PASSWORD '%[2]s';
			ALTER DATABASE %[3]s OWNER TO %[1]s`, name, Password, db.Name()))
	}
	u.User = url.UserPassword(name, Password)
	return u.String()
}

func (db *DB) parsed() *url.URL {
	db.tb.Helper()
	u, err := url.Parse(db.URL)
	if err != nil {
		db.tb.Fatal(err)
	}
	return u
}
