package proxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/leasefence/leasefence/internal/migration"
)

const mysqlHeaderBytes = 4

// mysqlSession holds back the command that follows one which drops named locks.
type mysqlSession struct {
	// mark returns the payload that marks the session.
	mark func() []byte
	// replied has a value once the server has spoken.
	replied  chan struct{}
	dropped  bool
	sequence byte
}

func (*mysqlSession) headerBytes() int { return mysqlHeaderBytes }

func (*mysqlSession) size(header []byte) int {
	return mysqlHeaderBytes + int(wire.FixedLengthInt(header[:3]))
}

func (s *mysqlSession) refusal(err error) []byte { return framed(s.sequence+1, mysqlRefusal(err)) }

func framed(sequence byte, payload []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(sequence)<<24|uint32(len(payload))), payload...)
}

// mysqlRefusal keeps the server's own error, which tools act on.
func mysqlRefusal(err error) serverError {
	if said, ok := errors.AsType[serverError](err); ok {
		return said
	}
	return errorPacket(wire.ER_UNKNOWN_ERROR, "HY000", fmt.Sprint("leasefence: ", err))
}

func (s *mysqlSession) fromClient(r *relay, message []byte) (_ []byte, err error) {
	// A command starts the count of packets again, and so does a long upload.
	payload, isCommand := message[mysqlHeaderBytes:], message[3] == 0 && s.sequence != math.MaxUint8
	if s.sequence = message[3]; !isCommand || len(payload) == 0 {
		return message, nil
	}
	if payload[0] == wire.COM_QUIT {
		r.leaving.Store(true)
		return message, nil
	}
	if s.dropped {
		if err := s.markAgain(r); err != nil {
			return nil, err
		}
	}
	select {
	case <-s.replied:
	default:
	}
	s.dropped = payload[0] == wire.COM_RESET_CONNECTION || payload[0] == wire.COM_CHANGE_USER
	if payload[0] == wire.COM_QUERY || payload[0] == wire.COM_STMT_PREPARE {
		// Two bytes come first where both sides know query attributes.
		lower := strings.TrimPrefix(string(bytes.ToLower(payload[1:])), "\x00\x01")
		if s.dropped, err = releasesLocks(lower, payload[0] == wire.COM_QUERY); err == nil {
			err = r.proxy.gate.Vet(r.database, lower)
		}
	}
	return message, err
}

// releasesLocks refuses a request that could write after it has dropped the mark, of which MySQL has no second.
func releasesLocks(sql string, direct bool) (releases bool, _ error) {
	if !strings.Contains(sql, "release_all_locks") {
		return false, nil
	}
	for _, statement := range migration.Request(sql, migration.MySQL) {
		verb, rest, _ := strings.Cut(statement.Shape(), " ")
		calls := verb != "CREATE" && strings.Contains(rest, "RELEASE_ALL_LOCKS (")
		if releases || calls && (!direct || verb != "SELECT" && verb != "DO") {
			return true, errors.New("RELEASE_ALL_LOCKS() drops the locks by which this session is fenced, so nothing of this request was run. " +
				"End a request with it, in a SELECT or DO that is not prepared")
		}
		releases = calls
	}
	return releases, nil
}

// markAgain waits for the reply to the last command, which a client need not have done.
func (s *mysqlSession) markAgain(r *relay) error {
	if err := r.toServer.Flush(); err != nil {
		return err
	}
	select {
	case <-s.replied:
	case <-r.hungUp:
	}
	return r.ask(framed(0, s.mark()))
}

func (s *mysqlSession) fromServer(r *relay, message []byte) []byte {
	if r.asking.Load() {
		r.answer(bytes.HasPrefix(message[mysqlHeaderBytes:], []byte{wire.OK_HEADER}))
		return nil
	}
	select {
	case s.replied <- struct{}{}:
	default:
	}
	return message
}
