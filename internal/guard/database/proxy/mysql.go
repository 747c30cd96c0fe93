package proxy

import (
	"cmp"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"net"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/packet"
	"github.com/go-sql-driver/mysql"
)

// MySQL is a MySQL or MariaDB server. What a client and the server agree on at
// login shapes every later packet, so their own greeting and answer are passed
// on, with nothing changed but TLS, compression and the proof of the password.
type MySQL struct {
	*mysql.Config
	// Mark returns a statement with no rows that marks a session.
	Mark func() string
}

// peer is one side of a login. It reads no further than the packet at hand.
type peer struct{ *packet.Conn }

func newPeer(conn net.Conn, sequence uint8) peer {
	c := packet.NewTLSConn(conn)
	c.MaxAllowedPacket, c.Sequence = maxLoginBytes, sequence
	return peer{c}
}

func (p peer) send(parts ...[]byte) error {
	// The packet's header goes in front.
	return p.WritePacket(slices.Concat(make([]byte, 4), slices.Concat(parts...)))
}

// receive returns an ERR packet as a serverError.
func (p peer) receive() ([]byte, error) {
	data, err := p.ReadPacket()
	switch {
	case err != nil:
		return nil, err
	case len(data) == 0:
		return nil, errMalformedPacket
	case data[0] == wire.ERR_HEADER:
		return nil, serverError(data)
	}
	return data, nil
}

// serverError is an ERR packet.
type serverError []byte

func (e serverError) Error() string { return string(e[min(len(e), 3):]) }

func errorPacket(code uint16, state, message string) serverError {
	return append(binary.LittleEndian.AppendUint16([]byte{wire.ERR_HEADER}, code), "#"+state+message...)
}

// mysqlLogin is a login under way.
type mysqlLogin struct {
	*MySQL
	// attributes is true if both sides put those before a query.
	attributes     bool
	proxy          *Proxy
	client, server peer
	greeting       greeting
	// private is true if nobody can listen in on the way to the server.
	private bool
}

func (s *MySQL) login(ctx context.Context, p *Proxy, client net.Conn) *relay {
	l := &mysqlLogin{MySQL: s, proxy: p, client: newPeer(client, 0), private: s.Net == "unix"}
	r, err := l.run(ctx)
	if err != nil {
		_ = l.client.send(mysqlRefusal(err))
	}
	return r
}

func (l *mysqlLogin) run(ctx context.Context) (r *relay, err error) {
	if err := l.proxy.gate.Arrive(); err != nil {
		return nil, err
	}
	server, err := (&net.Dialer{Timeout: l.Timeout}).DialContext(ctx, l.Net, l.Addr)
	if err != nil {
		return nil, err
	}
	// Unless it is stopped in time, this ends a login that has failed or takes too long.
	keep := context.AfterFunc(ctx, func() { _ = server.Close() })
	l.server = newPeer(quick(server), 0)
	data, err := l.server.receive()
	if err != nil {
		return nil, err
	}
	if l.greeting, err = parseGreeting(data); err != nil {
		return nil, err
	}
	if err := l.client.send(data); err != nil {
		return nil, err
	}
	a, err := l.hearClient(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.authenticate(&a); err != nil {
		return nil, err
	}
	if err := l.secureServer(ctx, &a); err != nil {
		return nil, err
	}
	l.attributes = a.has(wire.CLIENT_QUERY_ATTRIBUTES) && l.greeting.has(wire.CLIENT_QUERY_ATTRIBUTES)
	ok, err := l.logIn(a)
	if err == nil && a.plugin == wire.AUTH_CACHING_SHA2_PASSWORD {
		err = l.client.send([]byte{wire.MORE_DATE_HEADER, wire.CACHE_SHA2_FAST_AUTH})
	}
	if err != nil || !keep() {
		return nil, cmp.Or(err, ctx.Err())
	}
	return &relay{
		protocol: &mysqlSession{mark: l.mark, replied: make(chan struct{}, 1)}, opening: framed(0, l.mark()),
		client: l.client.Conn.Conn, server: l.server.Conn.Conn, database: a.database, welcome: framed(l.client.Sequence, ok),
	}, nil
}

func (l *mysqlLogin) mark() []byte {
	if l.attributes {
		return append([]byte{wire.COM_QUERY, 0, 1}, l.Mark()...)
	}
	return append([]byte{wire.COM_QUERY}, l.Mark()...)
}

func (l *mysqlLogin) hearClient(ctx context.Context) (answer, error) {
	data, err := l.client.ReadPacket()
	if err == nil && len(data) == answerHeadBytes {
		var secured net.Conn
		if secured, err = l.proxy.secure(ctx, l.client.Conn.Conn); err == nil {
			l.client = newPeer(secured, l.client.Sequence)
			data, err = l.client.ReadPacket()
		}
	}
	if err != nil {
		return answer{}, err
	}
	return parseAnswer(data)
}

// authenticate has the client switch to a method that can be checked here, if it used another.
func (l *mysqlLogin) authenticate(a *answer) (err error) {
	if a.has(wire.CLIENT_PLUGIN_AUTH) && (len(a.proof) == 0 || scramble(a.plugin, l.greeting.seed, l.proxy.Password) == nil) {
		a.plugin = l.greeting.method()
		if err := l.client.send([]byte{wire.EOF_HEADER}, []byte(a.plugin+"\x00"), l.greeting.seed, []byte{0}); err != nil {
			return err
		}
		if a.proof, err = l.client.ReadPacket(); err != nil {
			return err
		}
	}
	if a.user != l.User || len(a.proof) == 0 || !slices.ContainsFunc(l.proxy.passwords(l.Passwd), func(password string) bool {
		return subtle.ConstantTimeCompare(scramble(a.plugin, l.greeting.seed, password), a.proof) == 1
	}) {
		return errorPacket(wire.ER_ACCESS_DENIED_ERROR, "28000", wrongLogin(l.User))
	}
	return nil
}

// secureServer starts TLS if the URL asks for it, or the client did.
func (l *mysqlLogin) secureServer(ctx context.Context, a *answer) error {
	config := l.TLS
	if config == nil && a.has(wire.CLIENT_SSL) {
		// The client took our own certificate, so it verifies none.
		config = &tls.Config{InsecureSkipVerify: true}
	}
	switch {
	case config == nil, !l.greeting.has(wire.CLIENT_SSL) && l.AllowFallbackToPlaintext:
		return nil
	case !l.greeting.has(wire.CLIENT_SSL):
		return mysql.ErrNoTLS
	}
	a.set(wire.CLIENT_SSL)
	if err := l.server.send(a.head); err != nil {
		return err
	}
	secured := tls.Client(l.server.Conn.Conn, config)
	l.server, l.private = newPeer(secured, l.server.Sequence), true
	return secured.HandshakeContext(ctx)
}

// logIn proves the real password in whichever way the server asks.
func (l *mysqlLogin) logIn(a answer) ([]byte, error) {
	seed := l.greeting.seed
	a.plugin = l.greeting.method()
	a.proof = scramble(a.plugin, seed, l.Passwd)
	for err := l.server.send(a.encode()); ; {
		if err != nil {
			return nil, err
		}
		var data []byte
		switch data, err = l.server.receive(); {
		case err != nil:
		case data[0] == wire.OK_HEADER:
			return data, nil
		case data[0] == wire.EOF_HEADER:
			r := reader{data: data[1:]}
			a.plugin, seed = r.text(), r.data
			err = l.prove(a.plugin, seed)
		case len(data) == 2 && data[1] == wire.CACHE_SHA2_FAST_AUTH:
		case len(data) == 2 && data[1] == wire.CACHE_SHA2_FULL_AUTH && l.private:
			err = l.server.WriteClearAuthPacket(l.Passwd)
		case len(data) == 2 && data[1] == wire.CACHE_SHA2_FULL_AUTH:
			err = l.server.WritePublicKeyAuthPacket(l.Passwd, seed[:min(len(seed), seedBytes)])
		default:
			err = errMalformedPacket
		}
	}
}

func (l *mysqlLogin) prove(plugin string, seed []byte) error {
	switch {
	case plugin == wire.AUTH_NATIVE_PASSWORD, plugin == wire.AUTH_CACHING_SHA2_PASSWORD:
		return l.server.send(scramble(plugin, seed[:min(len(seed), seedBytes)], l.Passwd))
	case plugin == wire.AUTH_MARIADB_ED25519:
		proof, err := wire.CalcEd25519Password(seed, l.Passwd)
		return cmp.Or(err, l.server.send(proof))
	case plugin == wire.AUTH_CLEAR_PASSWORD && l.AllowCleartextPasswords, plugin == wire.AUTH_SHA256_PASSWORD && l.private:
		return l.server.WriteClearAuthPacket(l.Passwd)
	}
	return fmt.Errorf("the session proxy cannot log in with the method %.40q", plugin)
}

// scramble is nil for an empty password, and for any other method.
func scramble(plugin string, seed []byte, password string) []byte {
	switch {
	case password == "":
	case plugin == wire.AUTH_NATIVE_PASSWORD:
		return wire.CalcNativePassword(seed, []byte(password))
	case plugin == wire.AUTH_CACHING_SHA2_PASSWORD:
		return wire.CalcCachingSha2Password(seed, []byte(password))
	}
	return nil
}
