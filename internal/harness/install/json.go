package install

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
)

const whitespace = " \t\r\n"

// node is a value in a JSON file that may have comments. The zero node is one
// that is not there.
type node struct {
	value *hujson.Value
	// key is a member's name, or an element's position.
	key string
	// lead is the value that carries the comments before it: a member's name.
	lead *hujson.Value
}

func (n node) exists() bool { return n.value != nil }

func (n node) is(kind hujson.Kind) bool { return n.exists() && n.value.Value.Kind() == kind }

func (n node) text() string {
	if !n.exists() || n.is('{') || n.is('[') {
		return ""
	}
	return n.value.Value.(hujson.Literal).String()
}

func (n node) children() []node {
	if !n.exists() {
		return nil
	}
	var list []node
	switch v := n.value.Value.(type) {
	case *hujson.Object:
		for i := range v.Members {
			m := &v.Members[i]
			list = append(list, node{&m.Value, node{value: &m.Name}.text(), &m.Name})
		}
	case *hujson.Array:
		for i := range v.Elements {
			list = append(list, node{&v.Elements[i], strconv.Itoa(i), &v.Elements[i]})
		}
	}
	return list
}

// texts are those of a list.
func (n node) texts() (all []string) {
	for _, child := range n.children() {
		all = append(all, child.text())
	}
	return all
}

// at follows keys and positions. Of a repeated key it takes the last, as the
// harnesses do.
func (n node) at(path ...string) node {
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

// tail is what stands before the closing bracket of an object or array.
func (n node) tail() *hujson.Extra {
	if object, ok := n.value.Value.(*hujson.Object); ok {
		return &object.AfterExtra
	}
	return &n.value.Value.(*hujson.Array).AfterExtra
}

// blank reports whether an object or array holds neither values nor comments.
func (n node) blank() bool { return len(n.children()) == 0 && n.tail().IsStandard() }

// document edits a file so that the order, layout and comments of all the rest
// stay byte for byte.
type document struct {
	node
	indent, eol string
	// err is the first edit's that failed, after which the document is of no use.
	err error
}

func parseDocument(text string) (*document, error) {
	if strings.Trim(text, whitespace) == "" {
		text = "{}\n"
	}
	root, err := hujson.Parse([]byte(text))
	if err != nil {
		line := regexp.MustCompile(`^hujson: (line \d+), column \d+`)
		return nil, errors.New(line.ReplaceAllString(err.Error(), "$1 is not valid JSON"))
	}
	d := &document{node: node{value: &root}, indent: "  ", eol: newline(text)}
	if !d.is('{') {
		return nil, errors.New("it is not a JSON object")
	}
	for value := range root.All() {
		if list := (node{value: value}).children(); len(list) > 0 && list[len(list)-1].value.AfterExtra != nil {
			return nil, fmt.Errorf("line %d is not valid JSON: no harness reads a comma before a closing bracket", 1+strings.Count(text[:value.EndOffset], "\n"))
		}
	}
	if match := regexp.MustCompile(`\n([ \t]+)"`).FindStringSubmatch(text); match != nil {
		d.indent = match[1]
	}
	return d, nil
}

func readSettings(path string) node {
	if d, err := parseDocument(readText(path)); err == nil {
		return d.node
	}
	return node{}
}

// put sets what is at path, unless something is there. It makes any object that is missing.
func (d *document) put(value any, path ...string) {
	parent, key := path[:len(path)-1], path[len(path)-1]
	switch {
	case d.at(path...).exists():
	case !d.at(parent...).exists():
		d.put(map[string]any{key: value}, parent...)
	case !d.at(parent...).is('{'):
		d.err = cmp.Or(d.err, fmt.Errorf("%q is not an object", strings.Join(parent, ".")))
	default:
		d.insert(parent, key, value)
	}
}

// push adds an element to the array at path, making it if it is missing.
func (d *document) push(value any, path ...string) {
	if d.put([]any{}, path...); d.at(path...).is('[') {
		d.insert(path, "", value)
	} else {
		d.err = cmp.Or(d.err, fmt.Errorf("%q is not a list", strings.Join(path, ".")))
	}
}

func (d *document) insert(path []string, key string, value any) {
	parent, outer := d.at(path...), strings.Repeat(d.indent, len(path))
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(outer+d.indent, d.indent)
	err := encoder.Encode(value)
	item, _ := hujson.Parse(bytes.ReplaceAll(bytes.TrimSpace(encoded.Bytes()), []byte("\n"), []byte(d.eol)))
	d.err = cmp.Or(d.err, err)
	// A comment at the end belongs to what is there, so the item goes after it.
	tail := parent.tail()
	comments := bytes.TrimRight(*tail, whitespace)
	lead := slices.Concat(comments, []byte(d.eol+outer+d.indent))
	*tail = (*tail)[len(comments):]
	if len(parent.children()) == 0 && len(*tail) == 0 {
		*tail = hujson.Extra(d.eol + outer)
	}
	switch v := parent.value.Value.(type) {
	case *hujson.Object:
		item.BeforeExtra = hujson.Extra(" ")
		v.Members = append(v.Members, hujson.ObjectMember{Name: hujson.Value{BeforeExtra: lead, Value: hujson.String(key)}, Value: item})
	case *hujson.Array:
		item.BeforeExtra = lead
		v.Elements = append(v.Elements, item)
	}
}

// drop removes what is at path, and then each parent that this leaves blank.
func (d *document) drop(path ...string) {
	parent, gone := d.at(path[:len(path)-1]...), d.at(path...)
	siblings := parent.children()
	i := slices.Index(siblings, gone)
	next := parent.tail()
	if i+1 < len(siblings) {
		next = &siblings[i+1].lead.BeforeExtra
	} else if i > 0 {
		// Anything after the last value would make a trailing comma.
		*next, siblings[i-1].value.AfterExtra = slices.Concat(siblings[i-1].value.AfterExtra, *next), nil
	}
	if *next = slices.Concat(bytes.TrimRight(gone.lead.BeforeExtra, whitespace), *next); !next.IsValid() {
		*next = append(*next, d.eol...)
	}
	switch v := parent.value.Value.(type) {
	case *hujson.Object:
		v.Members = slices.Delete(v.Members, i, i+1)
	case *hujson.Array:
		v.Elements = slices.Delete(v.Elements, i, i+1)
	}
	if len(path) > 1 && parent.blank() {
		d.drop(path[:len(path)-1]...)
	}
}

// editJSON makes an edit of text from an edit of a document. An edit that
// leaves an empty object leaves no text.
func editJSON(change func(d *document)) edit {
	return func(text string) (string, error) {
		d, err := parseDocument(text)
		if err != nil {
			return "", err
		}
		before := d.value.String()
		switch change(d); {
		case d.err != nil || d.value.String() == before:
			return text, d.err
		case d.blank() && d.value.IsStandard():
			return "", nil
		}
		return d.value.String(), nil
	}
}

// newline is the line ending that a text uses.
func newline(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}
