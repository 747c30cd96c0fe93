package wire

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Session is a connection on which the remote has listed its refs, good for one
// push. The remote moves each ref only from where this list has it.
type Session struct {
	Refs map[string]string

	host Host
	conn *conn
	// listing is the list as the remote sent it.
	listing []string
	// pushed, once Push has begun, waits for the connection to end.
	pushed func()
}

// longList is the number of refs from which a list is worth shortening.
const longList = 1000

// Options are those of the user's git push.
type Options struct {
	Atomic, Progress bool
	// Signed is "", "true" or "if-asked".
	Signed      string
	PushOptions []string
	// Submodules leaves push.recurseSubmodules in force.
	Submodules bool
	// Echo, if set, is shown the remote's messages and the progress.
	Echo io.Writer
}

// Flags returns those that git push and git send-pack share.
func (o Options) Flags() (flags []string) {
	if o.Progress {
		flags = append(flags, "--no-quiet", "--progress")
	}
	if o.Atomic {
		flags = append(flags, "--atomic")
	}
	if o.Signed != "" {
		flags = append(flags, "--signed="+o.Signed)
	}
	for _, option := range o.PushOptions {
		flags = append(flags, "--push-option="+option)
	}
	return flags
}

// Open connects as git push does.
func (h Host) Open(ctx context.Context) (*Session, error) {
	c, err := h.dial(ctx, "receive-pack")
	if err != nil {
		return nil, err
	}
	s := &Session{host: h, conn: c}
	if c.helper {
		c.send("list for-push\n")
		s.listing, err = readBlock(c.out)
	} else {
		s.listing, err = readMessage(c.out)
	}
	if err != nil {
		return nil, c.failed(err)
	}
	s.Refs = refsOf(s.listing)
	return s, nil
}

// readBlock returns a remote helper's lines up to an empty one.
func readBlock(from *bufio.Reader) (lines []string, err error) {
	for {
		line, err := from.ReadString('\n')
		if err != nil || line == "\n" {
			return lines, err
		}
		lines = append(lines, line[:len(line)-1])
	}
}

// Close ends a session, once the remote has said all that it has to.
func (s *Session) Close() {
	switch {
	case s.pushed != nil:
		s.pushed()
	case s.conn.helper:
		s.conn.close("\n")
	default:
		s.conn.close(flush)
	}
}

// Used reports whether the session has had its push.
func (s *Session) Used() bool { return s.pushed != nil }

// Expect gets ready for a Push with these options.
func (s *Session) Expect(ctx context.Context, options Options) {
	if !s.conn.helper {
		s.host.Git.Prepare(ctx, s.sendPack(options)...)
	}
}

func (s *Session) sendPack(options Options) []string {
	args := strings.Fields("send-pack --stateless-rpc --helper-status --thin --stdin --quiet --no-progress --no-signed")
	return append(append(args, options.Flags()...), "--", s.host.URL)
}

// Push sends refspecs. It returns git's line for each ref, "ok REF" or "error REF WHY",
// and all else that was said. If every ref moved, it leaves the remote's later hooks
// and its housekeeping for Close to wait for.
func (s *Session) Push(ctx context.Context, refspecs []string, options Options) ([]string, string) {
	s.conn.Stderr.EchoTo(options.Echo)
	var statuses []string
	var said string
	moved, ended := make(chan []string, 1), make(chan struct{})
	s.pushed = func() { <-ended }
	go func() {
		defer close(ended)
		if s.conn.helper {
			statuses = s.pushByHelper(refspecs, options)
		} else {
			statuses, said = s.pushBySendPack(ctx, refspecs, options, moved)
		}
		s.conn.close("")
	}()
	select {
	case report := <-moved:
		return report, ""
	case <-ended:
		return statuses, s.conn.Stderr.String() + said
	}
}

func (s *Session) pushByHelper(refspecs []string, options Options) []string {
	settings := []string{"atomic " + strconv.FormatBool(options.Atomic), "progress " + strconv.FormatBool(options.Progress)}
	if options.Signed != "" {
		settings = append(settings, "pushcert "+options.Signed)
	}
	for _, option := range options.PushOptions {
		settings = append(settings, `push-option "`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(option)+`"`)
	}
	for _, setting := range settings {
		s.conn.send("option " + setting + "\n")
		if answer, _ := s.conn.out.ReadString('\n'); answer != "ok\n" {
			return nil
		}
	}
	s.conn.send("push " + strings.Join(refspecs, "\npush ") + "\n\n")
	statuses, _ := readBlock(s.conn.out)
	return statuses
}

// pushBySendPack has git send-pack make the request, as it does for HTTP: it is
// given the list, and wraps what it has for the remote in packets.
func (s *Session) pushBySendPack(ctx context.Context, refspecs []string, options Options, moved chan<- []string) (statuses []string, said string) {
	sender := s.host.Git.Start(ctx, s.sendPack(options)...)
	sender.Stderr.EchoTo(options.Echo)
	given := packets("", refspecs...) + flush + packets("", s.relevant(ctx, refspecs)...) + flush
	go func() {
		// Send-pack reports what it did not get.
		_, _ = io.WriteString(sender.In, given)
		answer := io.TeeReader(s.conn.out, sender.In)
		if report := readReport(answer); len(report) == 1+len(refspecs) && report[0] == "unpack ok" &&
			!slices.ContainsFunc(report[1:], func(line string) bool { return !strings.HasPrefix(line, "ok ") }) {
			moved <- report[1:]
		}
		_, _ = io.Copy(io.Discard, answer)
		_ = sender.In.Close()
	}()
	request := bufio.NewReader(sender.Out)
	data, err := readPacket(request)
	for err == nil {
		if _, err = s.conn.In.Write(data); err == nil {
			data, err = readPacket(request)
		}
	}
	if errors.Is(err, io.EOF) {
		if _, err := readPacket(request); errors.Is(err, io.EOF) {
			statuses, _ = readBlock(request)
		}
	}
	_ = sender.Wait()
	return statuses, sender.Stderr.String()
}

// readReport returns the remote's report on a push, which comes in band 1 among its messages.
func readReport(answer io.Reader) []string {
	for report := ""; ; {
		data, err := readPacket(answer)
		if err != nil {
			return nil
		}
		if part, found := strings.CutPrefix(string(data), "\x01"); found {
			if report += part; strings.HasSuffix(report, "\n"+flush) {
				lines, _ := readMessage(strings.NewReader(report))
				return lines
			}
		}
	}
}

// relevant shortens a long list. A ref that stays only says which objects need not
// be sent, and send-pack would search the repository for each in turn.
func (s *Session) relevant(ctx context.Context, refspecs []string) []string {
	if len(s.listing) < longList {
		return s.listing
	}
	tips, err := s.host.Git.Run(ctx, "rev-parse", "--all")
	if err != nil {
		return s.listing
	}
	wanted := map[string]bool{"shallow": true}
	for id := range strings.FieldsSeq(tips) {
		wanted[id] = true
	}
	for _, refspec := range refspecs {
		_, ref, _ := strings.Cut(refspec, ":")
		wanted[s.Refs[ref]] = true
	}
	// The first line has the remote's capabilities.
	kept := []string{s.listing[0]}
	for _, line := range s.listing[1:] {
		if id, _, _ := strings.Cut(line, " "); wanted[id] {
			kept = append(kept, line)
		}
	}
	return kept
}
