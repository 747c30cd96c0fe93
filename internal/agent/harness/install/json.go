package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// document edits JSON by splicing its text, so that the order, layout and
// comments of all the rest stay byte for byte.
type document struct {
	text string
	// plain is text with its comments turned to spaces.
	plain string
}

// node is a member of an object, an element of an array, or the whole.
type node struct {
	gjson.Result
	key string
	// start is where the key begins, and Index where the value does.
	start int
}

func (n node) end() int { return n.Index + len(n.Raw) }

const whitespace = " \t\r\n"

var (
	stringOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|//[^\r\n]*|/\*(?s:.*?)\*/`)
	firstIndent     = regexp.MustCompile(`\n([ \t]+)"`)
)

func parseDocument(text string) (*document, error) {
	if strings.Trim(text, whitespace) == "" {
		text = "{}\n"
	}
	d := &document{}
	d.set(text)
	if err := d.check(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *document) set(text string) {
	d.text = text
	d.plain = stringOrComment.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '"' {
			return match
		}
		return strings.Repeat(" ", len(match))
	})
}

func (d *document) check() error {
	err := json.Unmarshal([]byte(d.plain), new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d is not valid JSON: %w", 1+strings.Count(d.text[:max(syntax.Offset-1, 0)], "\n"), err)
	}
	if err == nil && !d.root().IsObject() {
		return errors.New("it is not a JSON object")
	}
	return err
}

// result returns the edited text, or nothing if an empty object is all it holds.
func (d *document) result() (string, error) {
	if d.blank(d.root()) && d.text == d.plain {
		return "", nil
	}
	return d.text, d.check()
}

func (d *document) root() node {
	value := gjson.Parse(strings.TrimRight(d.plain, whitespace))
	value.Index = len(d.plain) - len(strings.TrimLeft(d.plain, whitespace))
	return node{Result: value, start: value.Index}
}

func (n node) children() []node {
	var list []node
	if n.IsObject() || n.IsArray() {
		n.ForEach(func(key, value gjson.Result) bool {
			child := node{Result: value, key: key.Str, start: key.Index}
			if n.IsArray() {
				child.key, child.start = strconv.Itoa(len(list)), value.Index
			}
			list = append(list, child)
			return true
		})
	}
	return list
}

// at follows keys and array positions. Of a repeated key it takes the last, as
// the harnesses do.
func (d *document) at(path ...string) node {
	n := d.root()
	for _, key := range path {
		children := n.children()
		n = node{}
		for _, child := range children {
			if child.key == key {
				n = child
			}
		}
	}
	return n
}

// put adds a member to the object at path, making any object that is missing.
func (d *document) put(path []string, key string, value any) error {
	switch parent := d.at(path...); {
	case !parent.Exists():
		return d.put(path[:len(path)-1], path[len(path)-1], map[string]any{key: value})
	case !parent.IsObject():
		return fmt.Errorf("%q is not an object", strings.Join(path, "."))
	default:
		return d.insert(parent, strconv.Quote(key)+": ", value)
	}
}

// push adds an element to the array at path, making it if it is missing.
func (d *document) push(path []string, value any) error {
	switch parent := d.at(path...); {
	case !parent.Exists():
		return d.put(path[:len(path)-1], path[len(path)-1], []any{value})
	case !parent.IsArray():
		return fmt.Errorf("%q is not a list", strings.Join(path, "."))
	default:
		return d.insert(parent, "", value)
	}
}

func (d *document) insert(parent node, label string, value any) error {
	unit := "  "
	if match := firstIndent.FindStringSubmatch(d.text); match != nil {
		unit = match[1]
	}
	line := d.text[strings.LastIndexByte(d.text[:parent.Index], '\n')+1:]
	outer := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	encoded, err := json.MarshalIndent(value, outer+unit, unit)
	if err != nil {
		return err
	}
	item := "\n" + outer + unit + label + string(encoded)
	closing := parent.end() - 1
	at := len(strings.TrimRight(d.text[:closing], whitespace))
	before := d.text[:at]
	if children := parent.children(); len(children) > 0 {
		last := children[len(children)-1].end()
		before = d.text[:last] + "," + d.text[last:at]
	} else if at == closing {
		item += "\n" + outer
	}
	d.set(before + strings.ReplaceAll(item, "\n", newline(d.text)) + d.text[at:])
	return nil
}

// drop removes what is at path, and then each parent that this leaves blank.
func (d *document) drop(path ...string) {
	parent, n := d.at(path[:len(path)-1]...), d.at(path...)
	from := len(strings.TrimRight(d.text[:n.start], whitespace))
	if d.text[from-1] != d.plain[from-1] && !strings.HasPrefix(strings.TrimLeft(d.text[n.end():], ", \t\r"), "\n") {
		// The line break before it ends a comment, and no other follows.
		from = n.start
	}
	before, after := d.text[:from], d.text[n.end():]
	if rest := strings.TrimLeft(d.plain[n.end():], whitespace); rest[0] == ',' {
		comma := len(after) - len(rest)
		after = after[:comma] + after[comma+1:]
	} else if comma := len(strings.TrimRight(d.plain[:n.start], whitespace)) - 1; comma != parent.Index {
		before = before[:comma] + before[comma+1:]
	}
	d.set(before + after)
	if path = path[:len(path)-1]; len(path) > 0 && d.blank(d.at(path...)) {
		d.drop(path...)
	}
}

// blank reports whether an object or array holds neither values nor comments.
func (d *document) blank(n node) bool {
	return strings.Trim(d.text[n.Index+1:n.end()-1], whitespace) == ""
}

// editJSON makes an edit of text from an edit of a document.
func editJSON(edit func(d *document) error) func(string) (string, error) {
	return func(text string) (string, error) {
		d, err := parseDocument(text)
		if err != nil {
			return "", err
		}
		before := d.text
		if err := edit(d); err != nil || d.text == before {
			return text, err
		}
		return d.result()
	}
}

// newline is the line ending that a text uses.
func newline(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}
