#include "base/error.h"

#include <adtape/detail/partner.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[AD_MESSAGE_SIZE];

void ad_error_set(const char *format, ...)
{
    char text[AD_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

void ad_error_set_(const char *text)
{
    ad_error_set("%s", text);
}

ad_status ad_check_zero(const uint64_t *reserved, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (reserved[i])
            return ad_fail(AD_ERROR_ARGUMENT,
                           "the reserved field of a struct is not zero; zero the struct before you "
                           "fill it, or link the adtape that the program was compiled for");
    return AD_OK;
}

const char *ad_last_error(void)
{
    return message;
}

const char *ad_version(void)
{
    return AD_VERSION;
}
