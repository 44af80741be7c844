package mitigate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"
)

// form is the kind of a value, as far as its first bytes show. Forms are bits, so that they make a set.
type form uint32

const (
	formEmpty form = 1 << iota
	formPage
	formMarkup
	formObject
	formArray
	formQuoted
	formNumber
	formPHP
	formBinary
	formText
)

var formNames = map[form]string{
	formEmpty: "empty", formPage: "an HTML page", formMarkup: "markup", formObject: "a JSON object", formArray: "a JSON array",
	formQuoted: "a JSON string", formNumber: "a number", formPHP: "serialized PHP", formBinary: "binary", formText: "plain text",
}

var (
	pageTag   = regexp.MustCompile(`(?i)<(!doctype\s+html|html|head|body)[\s>]`)
	number    = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d+)?$`)
	serialPHP = regexp.MustCompile(`^[aOCsidb]:-?\d+[:;.]`)
)

func formOf(value []byte) form {
	head := bytes.Trim(bytes.TrimPrefix(value[:min(len(value), headSize)], []byte("\ufeff")), " \t\r\n")
	switch {
	case len(head) == 0:
		return formEmpty
	case head[0] == '{':
		return formObject
	case head[0] == '[':
		return formArray
	case head[0] == '"':
		return formQuoted
	case serialPHP.Match(head):
		return formPHP
	case head[0] == '<' && pageTag.Match(head): // in any character set
		return formPage
	case isBinary(head):
		return formBinary
	case head[0] == '<':
		return formMarkup
	case number.Match(head):
		return formNumber
	}
	return formText
}

func isBinary(head []byte) bool {
	for len(head) > 0 && utf8.FullRune(head) { // the last character may have been cut
		r, size := utf8.DecodeRune(head)
		if r == utf8.RuneError && size == 1 || r < ' ' && r != '\t' && r != '\n' && r != '\r' {
			return true
		}
		head = head[size:]
	}
	return false
}

// admits reports whether a value of form f may stand among values of these forms. Plain text, or no
// form at all, promises little, so only what an error looks like is kept out there.
func (forms form) admits(f form) bool {
	switch forms {
	case 0:
		return f != formEmpty && f != formPage
	case formText:
		return f&(formEmpty|formPage|formMarkup|formBinary) == 0
	}
	return forms&f != 0
}

// checkReplacement refuses a value that is plainly of another kind than the cached one.
func checkReplacement(cached, loaded []byte) error {
	was, is := formOf(cached), formOf(loaded)
	switch {
	case !was.admits(is):
		return fmt.Errorf("the origin's value is %s, and the cached one is %s", formNames[is], formNames[was])
	case was&(formObject|formArray|formQuoted) != 0 && json.Valid(cached) != json.Valid(loaded):
		return errors.New("only one of the origin's value and the cached one is valid JSON")
	case was == formObject && isErrorObject(loaded, cached):
		return errors.New("the origin's value is an error message, with none of the cached one's data")
	}
	return nil
}

// isErrorObject reports whether a JSON object has a field that errors have and cached lacks, and none of cached's data.
func isErrorObject(loaded, cached []byte) (isError bool) {
	var fields, usual map[string]json.RawMessage
	if json.Unmarshal(loaded, &fields) != nil || json.Unmarshal(cached, &usual) != nil {
		return false
	}
	for name, value := range fields {
		_, isUsual := usual[name]
		switch name {
		case "error", "errors", "message", "detail", "status", "code":
			isError = isError || !isUsual
		default:
			if isUsual && string(value) != "null" {
				return false
			}
		}
	}
	return isError
}

// checkNewValue refuses a value for an absent key that is unlike all that the rule's keys were seen to hold.
func (r *rule) checkNewValue(loaded []byte) error {
	if f := formOf(loaded); !form(r.forms.Load()).admits(f) {
		return fmt.Errorf("the origin's value is %s, and no cached value of the rule was seen to be", formNames[f])
	}
	return nil
}

func (r *rule) noteForm(e entry) {
	if e.isString {
		r.forms.Or(uint32(formOf([]byte(e.head))))
	}
}
