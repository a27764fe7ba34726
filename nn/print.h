/* For the text that layers give module_print. */
#ifndef TAPER_NN_PRINT_H
#define TAPER_NN_PRINT_H

/* A float as Python writes it, such as "20.0" or "1e-05". Valid until the end of the full
 * expression. */
typedef struct {
    char text[32];
} FloatText;
FloatText float_text(double value);
#define SHOW_FLOAT(value) (float_text(value).text)

#endif
