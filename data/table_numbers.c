#include "data/table_numbers.h"

#include <float.h>
#include <math.h>

static const char *const currencies[] = {"$", "€", "£", "¥", "₹", "₩", "₽", "R$", "US$", NULL};
static const char *const spaces[] = {" ", "\u00a0", "\u202f", "\u2009", NULL};
static const char *const apostrophes[] = {"'", "’", NULL};
static const char *const minuses[] = {"-", "\u2212", NULL};

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* Steps over one of the words, and returns it. */
static const char *take(const char **at, const char *const *words) {
    for (; *words && !is_digit(**at); words++)
        if (**at == **words && strncmp(*at, *words, strlen(*words)) == 0)
            return *at += strlen(*words), *words;
    return NULL;
}

static int copy_digits(const char **at, char **to) {
    int count = 0;
    for (; is_digit(**at); count++) *(*to)++ = *(*at)++;
    return count;
}

/* Copies the digits, the point and the exponent as strtod takes them. */
static bool copy_magnitude(const char **at, char decimal, char *to) {
    bool may_group = **at != '0';
    int digits = copy_digits(at, &to), group = 3;
    while (may_group && digits >= 1 && digits <= 3) {
        const char *next = *at;
        if (*next == (decimal == '.' ? ',' : '.')) next++;
        else if (!take(&next, spaces)) take(&next, apostrophes);
        if (!is_digit(*next)) break;
        *at = next;
        group = copy_digits(at, &to);
        if (group != 3 && (group != 2 || decimal != '.')) return false; /* India has 12,34,567. */
    }
    if (**at == decimal) ++*at, *to++ = '.', digits += copy_digits(at, &to);
    const char *e = *at;
    if ((*e == 'e' || *e == 'E') && is_digit(e[1 + (e[1] == '-' || e[1] == '+')]))
        *to++ = *(*at)++, *to++ = *(*at)++, copy_digits(at, &to);
    *to = 0;
    return digits > 0 && group == 3;
}

bool number_read(const char *at, char decimal, Number *number) {
    if (strnlen(at, NUMBER_SIZE) > NUMBER_SIZE - 2) return false;
    bool is_bracketed = *at == '('; /* An accountant's minus. */
    at += is_bracketed || *at == '+';
    bool is_negative = is_bracketed || take(&at, minuses);
    const char *currency = take(&at, currencies);
    if (currency) take(&at, spaces), is_negative = is_negative || take(&at, minuses);
    number->plain[0] = is_negative ? '-' : '+';
    if (!copy_magnitude(&at, decimal, number->plain + 1)) return false;

    take(&at, spaces);
    size_t size = strcspn(at, "0123456789.,-+()");
    if (strcmp(at + size, is_bracketed ? ")" : "") != 0 || size >= UNIT_SIZE || (currency && size))
        return false;
    if (currency) at = currency, size = strlen(currency);
    *(char *)mempcpy(number->unit, at, size) = 0;
    return true;
}

double number_value(const Number *number) { return strtod(number->plain, NULL) + 0; }

/* ---- Columns ---- */

bool number_is_missing(const char *cell) {
    return !is_digit(*cell) &&
           (table_cell_is_missing(cell) ||
            is_one_of(cell, "|na|n.a.|none|nil|missing|-nan|.|..|-|--|---|–|—|"));
}

/* A sign of currency may be left out or added, and another unit left out, but 12% is not 12. */
static bool unit_fits(const char *unit, const char *columns) {
    if (!*unit) return strcmp(columns, "%") != 0;
    return strcmp(unit, columns) == 0 || (!*columns && take(&unit, currencies) && !*unit);
}

static bool read_either_way(const char *cell, Number *number) {
    return number_read(cell, '.', number) || number_read(cell, ',', number);
}

/* Finds the unit that most cells have, by Boyer and Moore's vote. */
static void find_unit(const Table *table, int64_t column, char *unit) {
    Number number;
    for (int64_t row = 0, lead = 0; row < (int64_t)table->rows.count; row++) {
        if (!read_either_way(cell_at(table, row, column), &number)) continue;
        if (lead == 0) memcpy(unit, number.unit, strlen(number.unit) + 1);
        lead += strcmp(unit, number.unit) == 0 ? 1 : -1;
    }
}

Survey column_survey(const Table *table, int64_t column) {
    Survey survey = {.unclear_row = -1};
    find_unit(table, column, survey.unit);
    for (int64_t row = 0; row < (int64_t)table->rows.count; row++) {
        const char *cell = cell_at(table, row, column);
        if (number_is_missing(cell)) continue;
        Number a, b;
        bool has_mark = strpbrk(cell, ".,");
        bool by_point = number_read(cell, '.', &a),
             by_comma = has_mark && number_read(cell, ',', &b);
        if (!(by_point || by_comma) || !unit_fits(by_point ? a.unit : b.unit, survey.unit)) {
            if (survey.words++ == 0) survey.word_row = row;
            continue;
        }
        survey.numbers++;
        survey.points += has_mark && !by_comma, survey.commas += !by_point;
        if (by_point && by_comma &&
            (survey.unclear_row < 0 ||
             (strchr(cell, ',') && !strchr(cell_at(table, survey.unclear_row, column), ','))))
            survey.unclear_row = row;
    }
    return survey;
}

static void survey_all(Table *table) {
    for (int64_t column = 0; column < (int64_t)table->columns.count && !table->is_surveyed;
         column++) {
        Survey survey = column_survey(table, column);
        if (!survey_finds_numbers(&survey)) continue;
        table->has_points |= survey.points > 0, table->has_commas |= survey.commas > 0;
    }
    table->is_surveyed = true;
}

/* The column's own cells decide, or else the other columns'. It is 0 if nothing does. */
static char find_decimal(Table *table, int64_t column, char fallback) {
    if (table->decimal) return table->decimal;
    Survey survey = column_survey(table, column);
    if (survey.commas > survey.points) return ',';
    if (survey.points || survey.unclear_row < 0) return '.';
    survey_all(table);
    if (table->has_points != table->has_commas) return table->has_points ? '.' : ',';
    if (fallback) return fallback;
    const char *cell = cell_at(table, survey.unclear_row, column);
    if (table->delimiter == ',' && !table->has_commas && !strchr(cell, ',')) return '.';
    (void)REFUSE_CELL(
        table, survey.unclear_row, column,
        "%s could have a decimal mark or a thousands separator, and the file does not show "
        "which; set data.decimal to point or comma",
        quoted(cell));
    return 0;
}

static void *refuse_word(const Table *table, int64_t row, int64_t column, const char *unit) {
    const char *cell = cell_at(table, row, column);
    Number number;
    if (!read_either_way(cell, &number))
        return REFUSE_CELL(
            table, row, column, "%s is not a number; mend it%s", quoted(cell),
            row || strpbrk(cell, "0123456789") ? "" : ", or remove the line if it holds units");
    if (!unit_fits(number.unit, unit))
        return REFUSE_CELL(table, row, column, "%s is not %s%s", quoted(cell),
                           *unit ? "a number in " : "a plain number", *unit ? quoted(unit) : "");
    return REFUSE_CELL(table, row, column, "%s %s", quoted(cell),
                       fabs(number_value(&number)) > FLT_MAX ? "is too large for float32"
                                                             : "has the other decimal mark");
}

double *column_numbers(Table *table, int64_t column, const char *unit, char fallback) {
    char decimal = find_decimal(table, column, fallback);
    double *values = decimal ? scope_allocate(table->rows.count, sizeof *values) : NULL;
    for (int64_t row = 0; values && row < (int64_t)table->rows.count; row++) {
        const char *cell = cell_at(table, row, column);
        Number number;
        if (number_is_missing(cell)) values[row] = NAN;
        else if (number_read(cell, decimal, &number) && unit_fits(number.unit, unit))
            values[row] = number_value(&number);
        else values[row] = INFINITY;
        if (fabs(values[row]) > FLT_MAX) return refuse_word(table, row, column, unit);
    }
    return values;
}
