// Calls into the process's Python, for a library that has no other interface.
//
// The symbols are weak, so an export that needs them still links into a program that has no Python.
#pragma once

#include "../context.h"

namespace ks::python {

struct Object;

#define KS_QUOTE(text) #text
#define KS_SYMBOL(prefix, name) KS_QUOTE(prefix) #name  // macOS starts each with an underscore
#define KS_PYTHON(name) \
    asm(KS_SYMBOL(__USER_LABEL_PREFIX__, name)) __attribute__((weak, visibility("default")))
int is_initialised() KS_PYTHON(Py_IsInitialized);
int take_lock() KS_PYTHON(PyGILState_Ensure);
void return_lock(int) KS_PYTHON(PyGILState_Release);
Object* compile(const char* text, const char* file, int start) KS_PYTHON(Py_CompileString);
Object* evaluate(Object* code, Object* globals, Object* locals) KS_PYTHON(PyEval_EvalCode);
Object* new_dict() KS_PYTHON(PyDict_New);
Object* builtins() KS_PYTHON(PyEval_GetBuiltins);
Object* build(const char* format, ...) KS_PYTHON(Py_BuildValue);
Object* dict_item(Object*, const char* key) KS_PYTHON(PyDict_GetItemString);
Object* call(Object*, const char* format, ...) KS_PYTHON(PyObject_CallFunction);
long as_long(Object*) KS_PYTHON(PyLong_AsLong);
void release(Object*) KS_PYTHON(Py_DecRef);
void take_error(Object** kind, Object** value, Object** trace) KS_PYTHON(PyErr_Fetch);
Object* repr(Object*) KS_PYTHON(PyObject_Repr);
const char* utf8(Object*, long* size) KS_PYTHON(PyUnicode_AsUTF8AndSize);
void interrupt() KS_PYTHON(PyErr_SetInterrupt);
extern Object* keyboard_interrupt KS_PYTHON(PyExc_KeyboardInterrupt);
#undef KS_PYTHON

// The globals of some statements, once they have run; or null.
inline Object* scope_of(const char* text) {
    constexpr int statements = 257;
    Object* const code = compile(text, "<ksc>", statements);
    Object* const scope = build("{sO}", "__builtins__", builtins());
    Object* const done = code && scope ? evaluate(code, scope, scope) : nullptr;
    release(code), release(done), release(done ? nullptr : scope);
    return done ? scope : nullptr;
}

struct Failure {
    char cause[200];  // empty if there was none
};

// Runs `work`, which must not throw, under Python's lock. A Ctrl-C that Python has handled
// meanwhile is handed back to it.
template <class F>
Failure run(Context& ctx, F work) noexcept {
    Failure failure{"this process has no Python"};
    auto locked = [&] {
        const int state = take_lock();
        work();
        Object *kind, *value, *trace;
        take_error(&kind, &value, &trace);
        Object* const text = kind ? repr(value ? value : kind) : nullptr;
        const char* const cause = text ? utf8(text, nullptr) : nullptr;
        __builtin_snprintf(failure.cause, sizeof failure.cause, "%s", cause ? cause : kind ? "?" : "");
        if (kind == keyboard_interrupt) interrupt();
        release(text), release(kind), release(value), release(trace);
        return_lock(state);
    };
    if (is_initialised && is_initialised())
        run_in_host(ctx, [](void* f) { (*(decltype(locked)*)f)(); }, &locked);
    return failure;
}

}  // namespace ks::python
