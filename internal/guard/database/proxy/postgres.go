package proxy

import (
	"cmp"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/leasefence/leasefence/api"
)

const (
	pgFenced        = "LF412"
	pgBadPassword   = "28P01"
	pgCannotConnect = "08006"

	shortKeyBytes = 4
	maxNameBytes  = 63
)

// Postgres is a PostgreSQL server.
type Postgres struct {
	Config *pgconn.Config
	// Options are added to each session's own.
	Options string
	// OfferTLS is true if the server does, so that a client finds what it expects.
	OfferTLS bool
	// Name starts each session's application_name, and Mark is the query that marks it besides.
	// Rename is an expression that puts Name back, and Claim the query that marks a transaction.
	Name, Mark, Rename, Claim string

	// cancels has the *pgconn.PgConn of each cancelKey.
	cancels sync.Map
}

type cancelKey struct {
	pid    uint32
	secret string
}

func (s *Postgres) login(ctx context.Context, p *Proxy, client net.Conn) *relay {
	client, startup := s.greet(ctx, p, client)
	if startup == nil {
		return nil
	}
	r, err := s.open(ctx, p, client, startup)
	if err != nil {
		_, _ = client.Write(encode(pgRefusal(err)))
	}
	return r
}

// greet answers what may come before a startup message.
func (s *Postgres) greet(ctx context.Context, p *Proxy, client net.Conn) (net.Conn, *pgproto3.StartupMessage) {
	for {
		message, err := pgproto3.NewBackend(client, client).ReceiveStartupMessage()
		if err != nil {
			// Node.js finishes the handshake before it judges the certificate.
			if _, secured := client.(*tls.Conn); secured {
				p.distrusted.Store(true)
			}
			return nil, nil
		}
		switch message := message.(type) {
		case *pgproto3.StartupMessage:
			return client, message
		case *pgproto3.CancelRequest:
			if conn, ok := s.cancels.Load(cancelKey{message.ProcessID, string(message.SecretKey)}); ok {
				_ = conn.(*pgconn.PgConn).CancelRequest(ctx)
			}
			return nil, nil
		}
		if _, wantsTLS := message.(*pgproto3.SSLRequest); !wantsTLS || !s.OfferTLS {
			_, err = client.Write([]byte("N"))
		} else if _, err = client.Write([]byte("S")); err == nil {
			client, err = p.secure(ctx, client)
		}
		if err != nil {
			return nil, nil
		}
	}
}

func (s *Postgres) open(ctx context.Context, p *Proxy, client net.Conn, startup *pgproto3.StartupMessage) (*relay, error) {
	backend := pgproto3.NewBackend(client, client)
	backend.SetMaxBodyLen(maxLoginBytes)
	config := s.configFor(backend, startup)
	if err := s.authenticate(p, backend, startup.Parameters["user"]); err != nil {
		return nil, err
	}
	if err := p.gate.Arrive(); err != nil {
		return nil, err
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	raw, err := s.takeOver(ctx, conn)
	if err == nil {
		err = p.gate.Enter(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Conn().Close())
	}
	if startup.ProtocolVersion == pgproto3.ProtocolVersion30 {
		raw.SecretKey = raw.SecretKey[:min(len(raw.SecretKey), shortKeyBytes)]
	}
	key := cancelKey{raw.PID, string(raw.SecretKey)}
	s.cancels.Store(key, conn)
	welcome := []pgproto3.Message{&pgproto3.AuthenticationOk{}}
	for name, value := range raw.ParameterStatuses {
		welcome = append(welcome, &pgproto3.ParameterStatus{Name: name, Value: value})
	}
	welcome = append(welcome, &pgproto3.BackendKeyData{ProcessID: raw.PID, SecretKey: raw.SecretKey}, &pgproto3.ReadyForQuery{TxStatus: raw.TxStatus})
	session := &postgresSession{Postgres: s}
	session.status.Store(uint32(raw.TxStatus))
	return &relay{
		protocol: session, client: client, server: raw.Conn, database: cmp.Or(config.Database, config.User),
		welcome: encode(welcome...), ended: func() { s.cancels.Delete(key) },
	}, nil
}

// configFor gives the session the client's own database and parameters. The protocol's
// versions 3.0 and 3.2 differ only in the key for a cancel, so each side may have its own.
func (s *Postgres) configFor(backend *pgproto3.Backend, startup *pgproto3.StartupMessage) *pgconn.Config {
	config, parameters := s.Config.Copy(), maps.Clone(startup.Parameters)
	config.Database = parameters["database"]
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := s.Config.DialFunc(ctx, network, address)
		return quick(conn), err
	}
	var extensions []string
	maps.DeleteFunc(parameters, func(name, _ string) bool {
		if strings.HasPrefix(name, "_pq_.") {
			extensions = append(extensions, name)
			return true
		}
		return name == "user" || name == "database"
	})
	if extensions != nil {
		backend.Send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: startup.ProtocolVersion, UnrecognizedOptions: extensions})
	}
	// Some hosts route by the URL's options, which not every driver sends.
	options, sent := parameters["options"]
	if !sent {
		options = s.Config.RuntimeParams["options"]
	}
	if options = strings.TrimSpace(options + " " + s.Options); options != "" {
		parameters["options"] = options
	}
	name := strings.TrimSpace(s.Name + " " + parameters["application_name"])
	parameters["application_name"] = strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "")
	config.RuntimeParams = parameters
	return config
}

func (s *Postgres) authenticate(p *Proxy, backend *pgproto3.Backend, user string) error {
	backend.Send(&pgproto3.AuthenticationCleartextPassword{})
	if err := errors.Join(backend.SetAuthType(pgproto3.AuthTypeCleartextPassword), backend.Flush()); err != nil {
		return err
	}
	message, err := backend.Receive()
	if err != nil {
		return err
	}
	given, ok := message.(*pgproto3.PasswordMessage)
	if !ok || user != s.Config.User || !slices.ContainsFunc(p.passwords(s.Config.Password), func(password string) bool {
		return subtle.ConstantTimeCompare([]byte(password), []byte(given.Password)) == 1
	}) {
		return &pgconn.PgError{Code: pgBadPassword, Message: wrongLogin(s.Config.User)}
	}
	return nil
}

func (s *Postgres) takeOver(ctx context.Context, conn *pgconn.PgConn) (*pgconn.HijackedConn, error) {
	if err := errors.Join(conn.Exec(ctx, s.Mark).Close(), conn.SyncConn(ctx)); err != nil {
		return nil, err
	}
	return conn.Hijack()
}

// pgRefusal keeps the server's own error, which tools act on: they create a
// database when they hear that it does not exist.
func pgRefusal(err error) *pgproto3.ErrorResponse {
	response := &pgproto3.ErrorResponse{Severity: "FATAL", SeverityUnlocalized: "FATAL", Code: pgCannotConnect, Message: fmt.Sprint("leasefence: ", err)}
	if errors.Is(err, api.ErrFenced) {
		response.Code, response.Message = pgFenced, err.Error()
	} else if said, ok := errors.AsType[*pgconn.PgError](err); ok {
		response.Code, response.Message, response.Detail, response.Hint = said.Code, said.Message, said.Detail, said.Hint
	}
	return response
}
