package main

// The operations call and next, which reach any method of the client by its name in TypeScript.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"
)

var errUnsupported = errors.New("the client has no such method")

// A namedCall is a request to call a method. Each option is removed from options when it is used.
type namedCall struct {
	ctx     context.Context
	args    []any
	options object
}

func callByName(ctx context.Context, r request) (object, error) {
	c := namedCall{ctx, r.Args, r.Options}
	subject, _ := handles.Load(r.On)
	switch r.On {
	case "vm":
		subject = vm
	case "files":
		subject = vm.Files.As(take[string](c.options, "user"))
	case "executions":
		subject = vm.Executions
	}
	if subject == nil {
		return nil, fmt.Errorf("no handle is called %s", r.On)
	}
	value, err := c.idiomatically(subject, r.Method)
	if err == errUnsupported {
		value, err = c.byReflection(subject, r.Method)
	}
	switch {
	case err != nil:
		return resultSoFar(value, err), err
	case r.Keep != "":
		if items := reflect.ValueOf(value); items.Kind() == reflect.Func {
			value = newSequence(ctx, r.abort, items)
		}
		handles.Store(r.Keep, value)
		return nil, nil
	}
	described, err := describeValue(reflect.ValueOf(value))
	return object{"value": described}, err
}

// byReflection calls a method, passing the context, the arguments and one struct of options as its signature requires.
// If there is no such method, it returns the field of that name.
func (c namedCall) byReflection(subject any, name string) (any, error) {
	method := methodNamed(reflect.ValueOf(subject), name)
	if !method.IsValid() {
		if field := fieldNamed(reflect.Indirect(reflect.ValueOf(subject)), name); field.IsValid() {
			return field.Interface(), nil
		}
		return nil, errUnsupported
	}
	var given []reflect.Value
	for kind := range method.Type().Ins() {
		value := reflect.New(kind).Elem()
		switch {
		case kind == reflect.TypeFor[context.Context]():
			value.Set(reflect.ValueOf(c.ctx))
		case len(c.args) > 0:
			assign(value, c.args[0])
			c.args = c.args[1:]
		case kind.Kind() == reflect.Struct:
			assign(value, c.options)
			c.options = nil
		}
		given = append(given, value)
	}
	if len(c.args)+len(c.options) > 0 {
		return nil, fmt.Errorf("%s has no place for %v %v", name, c.args, c.options)
	}
	var value any
	var err error
	for _, result := range method.Call(given) {
		if result.Type() == reflect.TypeFor[error]() {
			err, _ = result.Interface().(error)
		} else {
			value = result.Interface()
		}
	}
	return value, err
}

func methodNamed(subject reflect.Value, name string) reflect.Value {
	for method, value := range subject.Methods() {
		if strings.EqualFold(method.Name, name) {
			return value
		}
	}
	return reflect.Value{}
}

func fieldNamed(subject reflect.Value, name string) reflect.Value {
	if subject.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	for _, field := range reflect.VisibleFields(subject.Type()) {
		if field.IsExported() && (strings.EqualFold(field.Name, name) || nameInTypeScript(field) == name) {
			return subject.FieldByIndex(field.Index)
		}
	}
	return reflect.Value{}
}

// take removes an option, and returns its value.
func take[T any](options object, name string) (value T) {
	if given, ok := options[name]; ok {
		assign(reflect.ValueOf(&value).Elem(), given)
		delete(options, name)
	}
	return value
}

// assign sets a Go value from a request's JSON. It panics if the types do not fit, which means that a case is wrong.
func assign(into reflect.Value, value any) {
	fields, isObject := value.(object)
	switch target := into.Addr().Interface().(type) {
	case *time.Duration:
		*target = duration(new(int64(value.(float64))))
		return
	case *string:
		*target = textOf(value)
		return
	case *[]string:
		if text, alone := value.(string); alone {
			value = []any{text}
		}
		if isObject {
			for name, text := range fields {
				*target = append(*target, name+"="+textOf(text))
			}
			return
		}
	}
	if into.Kind() != reflect.Struct {
		encoded, _ := json.Marshal(value)
		if err := json.Unmarshal(encoded, into.Addr().Interface()); err != nil {
			panic(err)
		}
		return
	}
	for name, each := range fields {
		if field := fieldNamed(into, name); field.IsValid() {
			assign(field, each)
		} else if field := fieldNamed(into, "no"+name); field.IsValid() {
			// An option that defaults to true is negated in Go, as NoLogin is, so that the zero value is the default.
			field.SetBool(each == false)
		} else {
			panic(fmt.Sprintf("%v has no option %s", into.Type(), name))
		}
	}
}

// textOf decodes a value that is either a string or an object with bytes in base64.
func textOf(value any) string {
	if fields, ok := value.(object); ok {
		return string(take[[]byte](fields, "base64"))
	}
	return value.(string)
}

func nextOf(ctx context.Context, r request) (object, error) {
	subject, _ := handles.Load(r.Handle)
	item, err := namedCall{ctx: ctx}.byReflection(subject, "next")
	if err == io.EOF {
		return object{"done": true}, nil
	} else if err != nil {
		return nil, err
	}
	described, err := describeValue(reflect.ValueOf(item))
	return object{"value": described}, err
}
