package server

import (
	"context"
	"database/sql/driver"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/leasefence/leasefence/internal/guard/database/proxy"
)

// A session's mark is in named locks. Anyone may ask who has one, even of a session that
// the process list hides, but nobody can list them. So a session takes one lock for each
// digit of its mark, under its own id, and then one of a fixed number of seats.

const (
	mysqlNoSuchDatabase = 1049
	mysqlNoSuchThread   = 1094

	mysqlSeats     = 2048
	mysqlSeatTries = 16
)

func (m *mysqlServer) identify(ctx context.Context, c *Conn) (id identity, err error) {
	var folds bool
	err = c.Scan(ctx, "SELECT CONCAT_WS(' ', @@hostname, @@port, @@datadir), COALESCE(DATABASE(), ''), @@lower_case_table_names > 0",
		nil, &id.server, &id.database, &folds)
	if folds {
		id.database = strings.ToLower(id.database)
	}
	return id, err
}

func mysqlSeat(scope uint32, seat int) string {
	return fmt.Sprintf("'leasefence:%08x:%d'", scope, seat)
}

func mysqlDigit(scope uint32, id string, place int, digit rune) string {
	return fmt.Sprintf("CONCAT('leasefence:%08x:%d=%c:', %s)", scope, place, digit, id)
}

// upstream marks with a statement that has no rows, and fails unless it gets every lock.
//
//nolint:unparam // PostgreSQL's can fail
func (m *mysqlServer) upstream(_ context.Context, _ *Conn, scope uint32, mark Mark, _ string) (Upstream, error) {
	var digits strings.Builder
	for place, digit := range mark.digits() {
		fmt.Fprintf(&digits, "GET_LOCK(%s, 0) AND ", mysqlDigit(scope, "CONNECTION_ID()", place, digit))
	}
	return Upstream{Trust: mysqlTrust(m.config), Server: &proxy.MySQL{Config: m.config, Mark: func() string {
		var seats []string
		for range mysqlSeatTries {
			seats = append(seats, "GET_LOCK("+mysqlSeat(scope, rand.IntN(mysqlSeats))+", 0)")
		}
		return "SET SESSION sql_notes = IF(" + digits.String() + "(" + strings.Join(seats, " OR ") + "), @@SESSION.sql_notes, NULL)"
	}}}, nil
}

func (m *mysqlServer) marked(ctx context.Context, c *Conn, scope uint32) (sessions []Session, _ error) {
	var seats []string
	for seat := range mysqlSeats {
		seats = append(seats, "IS_USED_LOCK("+mysqlSeat(scope, seat)+")")
	}
	var seated string
	if err := c.Scan(ctx, "SELECT CONCAT_WS(' ', "+strings.Join(seats, ",")+")", nil, &seated); err != nil {
		return nil, err
	}
	for text := range strings.FieldsSeq(seated) {
		var probes []string
		for place := range markDigits {
			for _, digit := range "0123456789abcdef" {
				probes = append(probes, fmt.Sprintf("IF(IS_USED_LOCK(%s), '%c', '')", mysqlDigit(scope, text, place, digit), digit))
			}
		}
		var digits string
		if err := c.Scan(ctx, "SELECT CONCAT("+strings.Join(probes, ",")+")", nil, &digits); err != nil {
			return nil, err
		}
		if mark, ok := parseMark(digits); ok {
			id, _ := strconv.ParseInt(text, 10, 64)
			sessions = append(sessions, Session{Mark: mark, ID: id})
		}
	}
	return sessions, nil
}

// end needs no more than the id: a restart, after which ids come again, would have ended c too.
func (m *mysqlServer) end(ctx context.Context, c *Conn, s Session) error {
	if err := c.EndConnection(ctx, s.ID); mysqlCode(err) != mysqlNoSuchThread {
		return err
	}
	return nil
}

func (m *mysqlServer) beside() driver.Connector {
	cfg := m.own.Clone()
	cfg.DBName = ""
	connector, _ := mysql.NewConnector(cfg)
	return connector
}
