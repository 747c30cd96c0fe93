package proxy

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasefence/leasefence/internal/migration"
)

const (
	pgHeaderBytes = 5
	unlockAll     = "pg_advisory_unlock_all"
	// claimColumn tells the result of a claim from the client's own.
	claimColumn = "leasefence claim"
)

// postgresSession can be marked again only between requests. Until then, each request that
// may lack a mark starts with one in a comment, which the server shows and no statement can drop.
type postgresSession struct {
	*Postgres
	// awaited counts the ReadyForQuery messages to come. After some kinds of COPY it stays too high.
	awaited atomic.Int64
	// status is the transaction's, as the last of them gave it.
	status atomic.Uint32
	// loose is true from a sign that a mark may be gone until the session is marked again.
	loose atomic.Bool
	// These are the client's side's.
	unsynced, unlocked bool
	// These are the server's side's.
	failed, claiming bool
}

func (*postgresSession) headerBytes() int { return pgHeaderBytes }

func (*postgresSession) size(header []byte) int { return 1 + int(binary.BigEndian.Uint32(header[1:])) }

func (*postgresSession) refusal(err error) []byte { return encode(pgRefusal(err)) }

func encode(messages ...pgproto3.Message) (data []byte) {
	for _, message := range messages {
		data, _ = message.Encode(data)
	}
	return data
}

func (s *postgresSession) fromClient(r *relay, message []byte) (_ []byte, err error) {
	kind, body := message[0], message[pgHeaderBytes:]
	_, afterName, _ := bytes.Cut(body, []byte{0})
	// Our query replaces the unnamed statement, which a Bind might still need.
	begins := kind == 'Q' || kind == 'P' || kind == 'B' && !bytes.HasPrefix(afterName, []byte{0})
	// It would also keep a young transaction from choosing its isolation, which one that has unlocked no longer can.
	if begins && (s.rests('I') || s.rests('T') && s.unlocked) && s.loose.Load() {
		if err := r.ask(encode(&pgproto3.Query{String: s.Mark + ", " + s.Rename})); err != nil {
			return nil, err
		}
		s.loose.Store(false)
		s.unlocked = false
	}
	switch kind {
	case 'X':
		r.leaving.Store(true)
	case 'Q':
		message, err = s.request(r, message, pgHeaderBytes)
	case 'P':
		message, err = s.request(r, message, len(message)-len(afterName))
	}
	switch kind {
	case 'Q', 'S', 'F':
		s.awaited.Add(1)
		s.unsynced = false
	case 'P', 'B', 'E', 'D', 'C':
		s.unsynced = true
	}
	return message, err
}

// rests reports whether the server certainly has nothing left to answer, and has a status.
func (s *postgresSession) rests(status uint32) bool {
	return !s.unsynced && s.awaited.Load() == 0 && s.status.Load() == status
}

// request looks at a message whose SQL starts at an offset.
func (s *postgresSession) request(r *relay, message []byte, at int) ([]byte, error) {
	sql, _, _ := bytes.Cut(message[at:], []byte{0})
	lower := string(bytes.ToLower(sql))
	if err := r.proxy.gate.Vet(r.database, lower); err != nil {
		return nil, err
	}
	s.unlocked = s.unlocked || strings.Contains(lower, unlockAll)
	if s.unlocked || strings.Contains(lower, "application_name") || strings.HasPrefix(lower, "discard") {
		s.loose.Store(true)
	}
	var err error
	if strings.Contains(lower, "prepare") && strings.Contains(lower, "transaction") {
		message, err = s.claim(r, message, at, string(sql))
	}
	if s.loose.Load() {
		message = insert(message, at, "/*"+s.Name+"*/")
	}
	return message, err
}

// claim marks each transaction that a request prepares, which will outlive the session.
func (s *postgresSession) claim(r *relay, message []byte, at int, sql string) (_ []byte, err error) {
	claim := s.Claim + ` AS "` + claimColumn + `";`
	for start, statement := range migration.Request(sql, migration.Postgres) {
		switch {
		case statement.Shape() != "PREPARE TRANSACTION ?":
		case s.rests('T') && message[0] == 'P':
			err = r.ask(encode(&pgproto3.Query{String: claim}))
		case !s.rests('E') && message[0] == 'Q':
			message, at = insert(message, at+start, claim), at+len(claim)
		}
	}
	return message, err
}

func insert(message []byte, at int, text string) []byte {
	message = slices.Concat(message[:at], []byte(text), message[at:])
	binary.BigEndian.PutUint32(message[1:], uint32(len(message)-1))
	return message
}

func (s *postgresSession) fromServer(r *relay, message []byte) []byte {
	kind, body := message[0], message[pgHeaderBytes:]
	switch {
	case r.asking.Load() && strings.IndexByte("TDCEZ", kind) >= 0:
		if s.failed = s.failed || kind == 'E'; kind == 'Z' {
			r.answer(!s.failed)
		}
		return nil
	case kind == 'T' && bytes.Contains(body, []byte(claimColumn+"\x00")), s.claiming && (kind == 'D' || kind == 'C'):
		s.claiming = kind != 'C'
		return nil
	case kind == 'Z' && len(body) > 0:
		s.claiming = false
		s.status.Store(uint32(body[0]))
		s.awaited.Add(-1)
	// A statement that was prepared earlier shows only here.
	case kind == 'C' && bytes.HasPrefix(body, []byte("DISCARD ALL")), kind == 'T' && bytes.Contains(body, []byte(unlockAll)),
		kind == 'S' && bytes.HasPrefix(body, []byte("application_name\x00")) && !bytes.Contains(body, []byte(s.Name)):
		s.loose.Store(true)
	}
	return message
}
