package main

import (
	"errors"
	"maps"
	"reflect"
	"strings"
	"time"

	"guestwire.example/guestwire"
)

// The fields whose names differ by more than their first letter.
var namesInTypeScript = map[string]string{"Dir": "cwd", "ID": "id", "IsDir": "isDirectory", "InstanceID": "instanceId"}

func nameInTypeScript(field reflect.StructField) string {
	if name, ok := namesInTypeScript[field.Name]; ok {
		return name
	}
	name := strings.ToLower(field.Name[:1]) + field.Name[1:]
	if field.Type == reflect.TypeFor[time.Duration]() {
		name += "Ms"
	}
	return name
}

// describeValue converts a method's result to the form that docs/drivers.md specifies.
func describeValue(value reflect.Value) (any, error) {
	if !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, nil
	}
	switch known := value.Interface().(type) {
	case []byte:
		return digestOf(known), nil
	case time.Time:
		return known, nil
	case *guestwire.Result:
		return describeResult(known, nil)
	case *guestwire.Record:
		return describeRecord(known, nil)
	case *guestwire.FileInfo:
		return describeFile(known, nil)
	}
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Struct:
		return describeStruct(value)
	case reflect.Slice, reflect.Func:
		return describeList(value)
	}
	return value.Interface(), nil
}

func describeStruct(value reflect.Value) (any, error) {
	fields := object{}
	for field, each := range value.Fields() {
		// An empty string means that the field is absent.
		if !field.IsExported() || each.Interface() == "" {
			continue
		}
		described, err := describeValue(each)
		if err != nil {
			return nil, err
		}
		if embedded, ok := described.(object); ok && field.Anonymous {
			maps.Copy(fields, embedded)
		} else {
			fields[nameInTypeScript(field)] = described
		}
	}
	return fields, nil
}

// describeList converts a slice, or an iterator of items and errors.
func describeList(list reflect.Value) (any, error) {
	items := []any{}
	for item, second := range list.Seq2() {
		if list.Kind() == reflect.Slice {
			item = second
		} else if err, failed := second.Interface().(error); failed {
			return nil, err
		}
		described, err := describeValue(item)
		if err != nil {
			return nil, err
		}
		items = append(items, described)
	}
	return items, nil
}

// resultSoFar is the output of a program that was stopped, or did not become ready.
func resultSoFar(value any, err error) object {
	result, _ := value.(*guestwire.Result)
	if failure, ok := errors.AsType[*guestwire.Error](err); ok && result == nil && failure.Record != nil {
		result = &guestwire.Result{Record: failure.Record, Stdout: failure.LastOutput}
	}
	described, _ := describeResult(result, nil)
	return described
}
