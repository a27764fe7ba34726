/* A module tree as text. */
#include "nn/print.h"

#include <math.h>
#include <stdio.h>

#include "engine/text.h"
#include "nn/module.h"

FloatText float_text(double value) {
    C_LOCALE;
    FloatText out;
    if (value == trunc(value) && fabs(value) < 1e16) {
        snprintf(out.text, sizeof out.text, "%.1f", value);
        return out;
    }
    for (int digits = 1; digits <= 17; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, value);
        if (strtod(out.text, NULL) == value) break;
    }
    return out;
}

static void write_module(Text *text, const Module *self, int indent) {
    const char *extra = self->extra_repr ? self->extra_repr : "";
    bool has_children = false;
    text_append(text, "%s(", self->type_name);
    for (size_t i = 0; i < self->members.count; i++) {
        const Member *member = &self->members.items[i];
        if (!member->child) continue;
        if (!has_children && *extra) text_append(text, "\n%*s%s", indent + 2, "", extra);
        has_children = true;
        text_append(text, "\n%*s(%s): ", indent + 2, "", member->name);
        write_module(text, member->child, indent + 2);
    }
    if (has_children) text_append(text, "\n%*s)", indent, "");
    else text_append(text, "%s)", extra);
}

const char *module_repr(const Module *self) {
    if (!module_present(__func__, self)) return NULL;
    Text text = {0};
    write_module(&text, self, 0);
    return scope_adopt(text_take(&text), free);
}

void module_print(const Module *self) {
    TENSOR_SCOPE;
    const char *text = module_repr(self);
    if (text) puts(text);
}
